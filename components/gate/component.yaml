# PIPELINE DEFINITION
# Name: shardline-gate
# Description: Fail unless a step's verdict is that it passed.
# Inputs:
#    verdict: str
components:
  comp-shardline-gate:
    executorLabel: exec-shardline-gate
    inputDefinitions:
      parameters:
        verdict:
          description: The output of that name. Make the tasks that it guards run
            after this one.
          parameterType: STRING
deploymentSpec:
  executors:
    exec-shardline-gate:
      container:
        args:
        - '{{$.inputs.parameters[''verdict'']}}'
        command:
        - shardline
        - gate
        - --
        image: localhost/shardline-data:0.2.0
pipelineInfo:
  name: shardline-gate
root:
  dag:
    tasks:
      shardline-gate:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-shardline-gate
        inputs:
          parameters:
            verdict:
              componentInputParameter: verdict
        taskInfo:
          name: shardline-gate
  inputDefinitions:
    parameters:
      verdict:
        description: The output of that name. Make the tasks that it guards run after
          this one.
        parameterType: STRING
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
