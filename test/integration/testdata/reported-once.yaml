# Lets the extender write its first report to a pod with the label below, and refuses any later one.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: reported-once
spec:
  matchConstraints:
    objectSelector:
      matchExpressions: [{key: lab.invalid/reported-once, operator: Exists}]
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/status]}
  variables:
    - name: reports
      expression: >-
        [oldObject, object].map(pod, [
          pod.metadata.?annotations[?'gpu-islands.io/queue'].orValue(''),
          pod.status.?conditions.orValue([]).filter(c, c.type == 'gpu-islands.io/Queued').map(c, string(c.message)).join()
        ].join())
  validations:
    - expression: variables.reports[0] in ['', variables.reports[1]]
      message: the pod has had its report
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reported-once
spec:
  policyName: reported-once
  validationActions: [Deny]
