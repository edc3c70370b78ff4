# For selene: Argo CD gives a health check the object as a global.
base: lua51
globals:
  obj:
    any: true
