# Measures loading on one GPU. Set the image and the claim, then: kubectl create -f docker/job.yaml
apiVersion: batch/v1
kind: Job
metadata:
  name: pinfeed-bench
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      # The command is then not process 1, which would ignore SIGTERM.
      shareProcessNamespace: true
      securityContext:
        runAsNonRoot: true
      containers:
        - name: bench
          image: pinfeed:cuda
          args: [bench, /data, --device, cuda, --json]
          securityContext:
            allowPrivilegeEscalation: false
          resources:
            limits:
              nvidia.com/gpu: 1
              cpu: 8  # The number of workers follows this.
              memory: 8Gi  # What /dev/shm holds counts against this.
          volumeMounts:
            - {name: shm, mountPath: /dev/shm}
            - {name: data, mountPath: /data, readOnly: true}
      volumes:
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: 1Gi}
        - name: data
          persistentVolumeClaim: {claimName: photos, readOnly: true}
