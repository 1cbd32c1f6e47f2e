# A Dynamo worker with launchlink beside it. The image is your Dynamo SGLang image, with
# launchlink installed in it. Dynamo's own settings, such as its discovery, are left out.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: decode
spec:
  replicas: 2
  selector:
    matchLabels: {app: decode}
  template:
    metadata:
      labels: {app: decode}
    spec:
      initContainers:
        # A sidecar: it starts before the worker, and keeps the view across the worker's restarts.
        - name: launchlink
          image: dynamo-sglang-with-launchlink:1.6.1
          restartPolicy: Always
          command: [launchlink, serve, --store, /run/launchlink/store.db]
          env:
            - {name: LAUNCHLINK_ADDRESS, value: "unix:/run/launchlink/service.sock"}
          startupProbe:
            exec: {command: [launchlink, list, --summary]}
            timeoutSeconds: 10
          volumeMounts:
            - {name: launchlink, mountPath: /run/launchlink}
      containers:
        - name: worker
          image: dynamo-sglang-with-launchlink:1.6.1
          command:
            - launchlink
            - run
            - --name=decode/{POD_NAME}
            - --fpm
            - --require=page_size=64
            - --
            - python
            - -m
            - dynamo.sglang
            - --model-path=Qwen/Qwen3-0.6B
            - '--kv-events-config={"publisher": "zmq", "endpoint": "tcp://*:5557"}'
          env:
            - {name: LAUNCHLINK_ADDRESS, value: "unix:/run/launchlink/service.sock"}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: SGLANG_HOST_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          resources:
            limits: {nvidia.com/gpu: "1"}
          volumeMounts:
            - {name: launchlink, mountPath: /run/launchlink}
      volumes:
        - name: launchlink
          emptyDir: {}
