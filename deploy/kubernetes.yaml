# Two replicas on your etcd. Set the image and etcd's hosts, and make three secrets:
#   launchlink-tls     tls.crt and tls.key, for the name that clients dial
#   launchlink-tokens  tokens
#   launchlink-etcd    ca.crt, tls.crt and tls.key
apiVersion: apps/v1
kind: Deployment
metadata:
  name: launchlink
spec:
  replicas: 2
  selector:
    matchLabels: {app: launchlink}
  template:
    metadata:
      labels: {app: launchlink}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: launchlink}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: launchlink
          image: launchlink:0.1.0
          args:
            - --listen=0.0.0.0:7070
            - --metrics=0.0.0.0:9090
            - --tls-cert=/etc/launchlink/tls/tls.crt
            - --tls-key=/etc/launchlink/tls/tls.key
            - --tokens=/etc/launchlink/tokens/tokens
            - --store=etcd://etcd-0.etcd,etcd-1.etcd,etcd-2.etcd
            - --etcd-ca=/etc/launchlink/etcd/ca.crt
            - --etcd-cert=/etc/launchlink/etcd/tls.crt
            - --etcd-key=/etc/launchlink/etcd/tls.key
          ports:
            - {name: grpc, containerPort: 7070}
            - {name: metrics, containerPort: 9090}
          # Only readiness follows the store: a restart would not bring etcd back.
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /etc/launchlink/tls, readOnly: true}
            - {name: tokens, mountPath: /etc/launchlink/tokens, readOnly: true}
            - {name: etcd, mountPath: /etc/launchlink/etcd, readOnly: true}
      volumes:
        - {name: tls, secret: {secretName: launchlink-tls}}
        - {name: tokens, secret: {secretName: launchlink-tokens}}
        - {name: etcd, secret: {secretName: launchlink-etcd}}
---
apiVersion: v1
kind: Service
metadata:
  name: launchlink
spec:
  selector: {app: launchlink}
  ports:
    - {name: grpc, port: 7070}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: launchlink
spec:
  minAvailable: 1
  selector:
    matchLabels: {app: launchlink}
