# Runs an agent under ringfort on a fresh clone, with no key in the pod. Set the repository and
# the prompt, and `kubectl create -f` it in a namespace that has the Secret ringfort-enrol. Then:
#
#   kubectl logs job/NAME | base64 -d | gunzip | git apply
#
# docs/kubernetes.md says what the nodes and the namespace must allow.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: ringfort-agent-
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 3600
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels: {app.kubernetes.io/name: ringfort-agent}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      hostUsers: false  # Kubernetes asks for this before it unmasks /proc
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # Only this container has the enrolment token, and any credential for the clone.
        - name: prepare
          image: ringfort-agent
          imagePullPolicy: IfNotPresent
          command:
            - sh
            - -ec
            - |
              git clone --depth 1 --branch "$BRANCH" -- "$REPOSITORY" /data/project
              ringfort team login "$TEAM_URL" --name "$POD_NAME" \
                  --token-file /secrets/enrol/token --ca /secrets/enrol/ca.crt
          env:
            - {name: REPOSITORY, value: "https://git.example.com/project.git"}
            - {name: BRANCH, value: main}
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
        - name: agent
          image: ringfort-agent
          imagePullPolicy: IfNotPresent
          command:
            - sh
            - -c
            - |
              cd /data/project || exit
              ringfort run claude --dangerously-skip-permissions -p -- "$PROMPT"
              echo $? >/data/status
              ringfort diff >/data/patch || echo 2 >/data/status
              ringfort team logout || true
          env:
            - {name: PROMPT, value: "Make the failing tests pass."}
            - {name: HOME, value: /data}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            procMount: Unmasked                  # for the sandbox's own /proc
            seccompProfile: {type: Unconfined}   # for its namespaces, mounts and pivot_root
            appArmorProfile: {type: Unconfined}  # for its mounts
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      containers:
        # A log mixes both streams and is kept by lines, so the patch has one to itself, in base64.
        - name: patch
          image: ringfort-agent
          imagePullPolicy: IfNotPresent
          command:
            - sh
            - -ec
            - |
              gzip </data/patch | base64
              read -r status </data/status
              exit "$status"
          securityContext: *confined
          volumeMounts:
            - {name: data, mountPath: /data, readOnly: true}
      volumes:
        - name: data
          emptyDir: {}
        - name: tmp
          emptyDir: {}
        - name: enrol
          secret: {secretName: ringfort-enrol, defaultMode: 0440}
