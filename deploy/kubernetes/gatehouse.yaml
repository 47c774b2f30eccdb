apiVersion: apps/v1
kind: Deployment
metadata:
  name: gatehouse
spec:
  # The autoscaler sets the number of replicas.
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app.kubernetes.io/name: gatehouse }
  template:
    metadata:
      labels: { app.kubernetes.io/name: gatehouse }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9090" }
    spec:
      # The Service's links would set GATEHOUSE_PORT to "tcp://…".
      enableServiceLinks: false
      automountServiceAccountToken: false
      # The drain delay, 25 s for running calls, and time for the workers to end.
      terminationGracePeriodSeconds: 50
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: gatehouse }
      containers:
        - name: gatehouse
          image: gatehouse
          ports:
            - { name: http, containerPort: 8080 }
            - { name: metrics, containerPort: 9090 }
          envFrom:
            - configMapRef: { name: gatehouse }
          env:
            - name: GATEHOUSE_SECRET
              valueFrom:
                secretKeyRef: { name: gatehouse, key: GATEHOUSE_SECRET }
            - name: VALKEY_PASSWORD
              valueFrom:
                secretKeyRef: { name: gatehouse-valkey, key: VALKEY_PASSWORD }
            - name: GATEHOUSE_REDIS_URL
              value: redis://:$(VALKEY_PASSWORD)@gatehouse-valkey:6379
            - name: POD_IP
              valueFrom:
                fieldRef: { fieldPath: status.podIP }
            # With IPv6, write http://[$(POD_IP)]:8080 and set GATEHOUSE_HOST to "::".
            - name: GATEHOUSE_ADVERTISE_URL
              value: http://$(POD_IP):8080
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
          # These cover the server's workers too.
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/gatehouse, readOnly: true }
            - { name: tmp, mountPath: /tmp }
            # For the control socket, which `kubectl exec … gatehouse status` needs.
            - { name: home, mountPath: /home/node }
      volumes:
        - { name: config, configMap: { name: gatehouse-config } }
        - { name: tmp, emptyDir: {} }
        - { name: home, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: gatehouse
spec:
  selector: { app.kubernetes.io/name: gatehouse }
  ports:
    - { name: http, port: 80, targetPort: http }
