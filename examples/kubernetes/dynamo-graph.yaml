# A Dynamo worker on two nodes, observed by launchlink. Set the images to your own.
# Its command is Dynamo's own: the operator adds --nnodes and --node-rank only to that.
apiVersion: nvidia.com/v1alpha1
kind: DynamoGraphDeployment
metadata:
  name: chat
spec:
  services:
    Frontend:
      componentType: frontend
      replicas: 1
      extraPodSpec:
        mainContainer:
          image: registry.example.com/sglang-runtime:1.6.1
    worker:
      componentType: worker
      replicas: 1
      multinode: {nodeCount: 2}
      resources:
        limits: {gpu: "4"}
      extraPodSpec:
        mainContainer:
          image: registry.example.com/sglang-runtime:1.6.1
          command: [python3, -m, dynamo.sglang]
          args: [--model-path, Qwen/Qwen3-32B, --tp-size, "8"]
          # From here on, all is for launchlink.
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - {name: LAUNCHLINK_ENGINE, value: "{POD_NAMESPACE}/chat/{POD_NAME}"}
            - {name: LAUNCHLINK_MODE, value: observe}
            # If the image sets PYTHONPATH, add its value after a colon.
            - {name: PYTHONPATH, value: /opt/launchlink-plugin}
          envFrom:
            - configMapRef: {name: launchlink, optional: true}
          volumeMounts:
            - {name: launchlink-plugin, mountPath: /opt/launchlink-plugin}
            - {name: launchlink, mountPath: /var/run/launchlink}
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
          - {name: launchlink-plugin, emptyDir: {}}
          - name: launchlink
            projected:
              sources:
                - serviceAccountToken: {path: token, audience: launchlink}
                - configMap: {name: launchlink-ca, optional: true}
