groups:
  - name: gpuboot
    rules:
      - alert: GpuFailed
        expr: gpuboot_finding{severity="fail"} == 1
        annotations:
          summary: "{{ $labels.instance }}: {{ $labels.id }}"
      - alert: GpuCheckStale
        expr: time() - gpuboot_check_timestamp_seconds > 1800
