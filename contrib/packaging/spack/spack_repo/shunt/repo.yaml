repo:
  namespace: shunt
  api: v2.0
