---
qorum_heads:
  hosts:
    head[1:2].example.org:

# Two heads need a third vote. A small host that users cannot log in to is better than the login host.
qorum_witness:
  hosts:
    login.example.org:

qorum_login:
  hosts:
    login.example.org:

qorum_nodes:
  hosts:
    node[01:12].example.org:
