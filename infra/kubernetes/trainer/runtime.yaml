# One runtime for both frameworks. It names none in `mlPolicy`, because the workers find each other by themselves.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata:
  name: shardline
  labels:
    app.kubernetes.io/part-of: shardline
spec:
  mlPolicy:
    numNodes: 1
  template:
    spec:
      network:
        publishNotReadyAddresses: true
      replicatedJobs:
        - name: node
          template:
            metadata:
              labels:
                trainer.kubeflow.org/trainjob-ancestor-step: trainer
            spec:
              # The launcher restarts all workers together.
              backoffLimit: 0
              template:
                spec:
                  restartPolicy: Never
                  terminationGracePeriodSeconds: 10
                  automountServiceAccountToken: false
                  enableServiceLinks: false
                  containers:
                    # Each TrainJob gives its own image and command.
                    - name: node
                      image: shardline-tensorflow
