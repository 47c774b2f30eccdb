# Set the image, the public URL and the issuer below, and the policy in config.jsonc. Then:
#
#   kubectl create secret generic gatehouse --from-literal=GATEHOUSE_SECRET="$(openssl rand -base64 32)"
#   kubectl create secret generic gatehouse-valkey --from-literal=VALKEY_PASSWORD="$(openssl rand -hex 32)"
#   kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - gatehouse.yaml
  - scaling.yaml
  - valkey.yaml

images:
  - name: gatehouse
    newName: gatehouse-example
    newTag: 0.3.0

configMapGenerator:
  - name: gatehouse
    literals:
      - GATEHOUSE_PUBLIC_URL=https://mcp.example.com
      - GATEHOUSE_ISSUER=https://id.example.com
      - GATEHOUSE_CONFIG=/etc/gatehouse/config.jsonc
      # The log goes to standard error, so the cluster's collector gets the audit log alone on this stream.
      - GATEHOUSE_AUDIT_FILE=/dev/stdout
      - GATEHOUSE_HOME=/home/node/.gatehouse
      # A pod that is told to stop gets requests until every node has heard of it.
      - GATEHOUSE_DRAIN_DELAY=10s
  - name: gatehouse-config
    files: [config.jsonc]
