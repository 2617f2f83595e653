# The team's server, on SQLite. It needs the TLS Secret ringfort-tls: see docs/kubernetes.md.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: ringfort-server
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ringfort-server
spec:
  replicas: 1  # more need PostgreSQL
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: ringfort-server}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ringfort-server}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch  # or each start would open the private files to the group
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: ringfort
          imagePullPolicy: IfNotPresent
          command: [ringfort-server, --listen, "0.0.0.0:8700", --data, /data/server,
                    --tls-cert, /secrets/tls/tls.crt, --tls-key, /secrets/tls/tls.key]
          ports:
            - {name: https, containerPort: 8700}
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /secrets/tls, readOnly: true}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: ringfort-server}
        - name: tmp
          emptyDir: {}
        - name: tls
          secret: {secretName: ringfort-tls, defaultMode: 0440}
---
apiVersion: v1
kind: Service
metadata:
  name: ringfort-server
spec:
  selector: {app.kubernetes.io/name: ringfort-server}
  ports:
    - {name: https, port: 443, targetPort: https}
