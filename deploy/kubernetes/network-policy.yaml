# A second wall behind the sandbox. A repository's setup may reach any host through the worker, so the worker itself
# must not reach the rest of the cluster, the private network or a cloud's metadata service.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: cyberine-worker
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: cyberine-worker
  policyTypes: [Ingress, Egress]
  # The kubelet's probes need no rule.
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: monitoring }
      ports:
        - { port: 9464 }
  egress:
    - to:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: kube-system }
          podSelector:
            matchLabels: { k8s-app: kube-dns }
      ports:
        - { port: 53, protocol: UDP }
        - { port: 53, protocol: TCP }
    # Temporal's frontend, and not its UI, which asks for no login either.
    - to:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: temporal }
      ports:
        - { port: 7233 }
    # Public addresses: providers, forges, package registries and Temporal Cloud.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except:
              - 10.0.0.0/8
              - 100.64.0.0/10
              - 168.63.129.16/32 # Azure's host agent
              - 169.254.0.0/16
              - 172.16.0.0/12
              - 192.168.0.0/16
      ports:
        - { port: 22 }
        - { port: 80 }
        - { port: 443 }
        - { port: 7233 }
