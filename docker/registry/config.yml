version: 0.1
log:
  level: warn
storage:
  filesystem:
    rootdirectory: /data
http:
  addr: :5000
