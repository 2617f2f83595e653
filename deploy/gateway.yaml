# The managed gateway. It needs the Secrets ringfort-tls, ringfort-enrol and ringfort-keys: see
# docs/kubernetes.md. Each pod keeps a volume, so that it enrols once, and so that decisions which
# the server has yet to hear of outlast it.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ringfort-gateway
spec:
  replicas: 2
  serviceName: ringfort-gateway
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: ringfort-gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ringfort-gateway}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: enrol
          image: ringfort
          imagePullPolicy: IfNotPresent
          command:
            - sh
            - -ec
            - |
              test -d /data/.local/state/ringfort/team ||
                  ringfort team login "$TEAM_URL" --name "$POD_NAME" \
                      --token-file /secrets/enrol/token --ca /secrets/enrol/ca.crt
          env:
            - {name: HOME, value: /data}
            - name: TEAM_URL
              valueFrom: {secretKeyRef: {name: ringfort-enrol, key: url}}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: enrol, mountPath: /secrets/enrol, readOnly: true}
      containers:
        - name: gateway
          image: ringfort
          imagePullPolicy: IfNotPresent
          command: [ringfort, team, gateway, --listen, "0.0.0.0:8701", --keys, /secrets/keys,
                    --tls-cert, /secrets/tls/tls.crt, --tls-key, /secrets/tls/tls.key]
          env:
            - {name: HOME, value: /data}
          ports:
            - {name: https, containerPort: 8701}
          readinessProbe:
            tcpSocket: {port: https}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext: *confined
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tls, mountPath: /secrets/tls, readOnly: true}
            - {name: keys, mountPath: /secrets/keys, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: ringfort-tls, defaultMode: 0440}
        - name: enrol
          secret: {secretName: ringfort-enrol, defaultMode: 0440}
        - name: keys
          secret: {secretName: ringfort-keys, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: ringfort-gateway
spec:
  selector: {app.kubernetes.io/name: ringfort-gateway}
  ports:
    - {name: https, port: 443, targetPort: https}
