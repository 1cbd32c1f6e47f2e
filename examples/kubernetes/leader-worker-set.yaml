# vLLM on two nodes, observed by launchlink. Set the images to your own.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: code
spec:
  replicas: 1
  leaderWorkerTemplate:
    size: 2
    leaderTemplate:
      spec:
        <<: &pod
          initContainers:
            - name: launchlink-plugin
              image: registry.example.com/launchlink:TAG
              command: [launchlink, copy-plugin, /opt/launchlink-plugin]
              resources:
                limits: {cpu: "1", memory: 256Mi}
              securityContext:
                runAsNonRoot: true
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
                seccompProfile: {type: RuntimeDefault}
              volumeMounts:
                - {name: launchlink-plugin, mountPath: /opt/launchlink-plugin}
          volumes:
            - {name: shm, emptyDir: {medium: Memory}}
            - {name: launchlink-plugin, emptyDir: {}}
            - name: launchlink
              projected:
                sources:
                  - serviceAccountToken: {path: token, audience: launchlink}
                  - configMap: {name: launchlink-ca, optional: true}
        containers:
          - <<: &engine
              name: vllm
              image: vllm/vllm-openai:v0.36.0
              resources:
                limits: {nvidia.com/gpu: "4"}
              env:
                - name: POD_NAME
                  valueFrom: {fieldRef: {fieldPath: metadata.name}}
                - name: POD_NAMESPACE
                  valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
                - {name: LAUNCHLINK_ENGINE, value: "{POD_NAMESPACE}/code/{POD_NAME}"}
                - {name: LAUNCHLINK_MODE, value: observe}
                # If the image sets PYTHONPATH, add its value after a colon.
                - {name: PYTHONPATH, value: /opt/launchlink-plugin}
              envFrom:
                - configMapRef: {name: launchlink, optional: true}
              volumeMounts:
                - {name: launchlink-plugin, mountPath: /opt/launchlink-plugin}
                - {name: launchlink, mountPath: /var/run/launchlink}
                - {name: shm, mountPath: /dev/shm}
            args: [Qwen/Qwen3-32B, -tp=8, --nnodes=2, --master-addr=$(LWS_LEADER_ADDRESS)]
    workerTemplate:
      spec:
        <<: *pod
        containers:
          - <<: *engine
            args:
              - Qwen/Qwen3-32B
              - -tp=8
              - --nnodes=2
              - --master-addr=$(LWS_LEADER_ADDRESS)
              - --node-rank=$(LWS_WORKER_INDEX)
              - --headless
