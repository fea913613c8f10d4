# encoder.py as a job, which goes on from the step that it was at when a node is lost. From this folder:
#   deepscale run encoder.yaml
#   deepscale submit encoder.yaml --code . --follow
# For a cluster, first name an image in which the package is installed.
apiVersion: deepscale.io/v1alpha1
kind: DeepScaleJob
metadata:
  name: encoder
spec:
  nodes: 2
  volume: {claimName: shared}
  launcher: torch
  inputs:
    steps: {type: integer, value: 200}
  template:
    spec:
      containers:
        - name: main
          image: REGISTRY/my-image:1
          command: [python, encoder.py, --steps, "{inputs.steps}"]
