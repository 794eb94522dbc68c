package workloads

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

var byDefaultScheduler = lab.Through(corev1.DefaultSchedulerName)

// withAllocation returns a copy of a claim that has these GPUs of the first node.
func (s *site) withAllocation(claim *resourcev1.ResourceClaim, gpus ...int) *resourcev1.ResourceClaim {
	var results []resourcev1.DeviceRequestAllocationResult
	for _, gpu := range gpus {
		results = append(results, resourcev1.DeviceRequestAllocationResult{
			Request: "gpus", Driver: names.DRADriver, Pool: s.nodes[0].Name, Device: lab.DeviceName(gpu, gpusPerNode),
		})
	}
	claim = claim.DeepCopy()
	claim.Status.Allocation = &resourcev1.AllocationResult{Devices: resourcev1.DeviceAllocationResult{Results: results}}
	return claim
}

// wantUnscheduled waits until a pod has no node, and its status has the words. A refused write counts as an error of
// its scheduler, and not as unschedulable.
func (s *site) wantUnscheduled(pod *corev1.Pod, words string) {
	s.Helper()
	s.until(func() error {
		must(s, cluster.Client.Get(s.Context(), client.ObjectKeyFromObject(pod), pod))
		said := fmt.Sprint(pod.Status.Conditions)
		if pod.Spec.NodeName != "" || !strings.Contains(said, words) {
			return fmt.Errorf("%s is on %q, and says %s", pod.Name, pod.Spec.NodeName, said)
		}
		return nil
	})
}

// webhookURL returns the address of one of the webhook's entries.
func (s *site) webhookURL(name string) string {
	var registration registrationv1.MutatingWebhookConfiguration
	must(s, cluster.Client.Get(s.Context(), client.ObjectKey{Name: names.Project}, &registration))
	for _, entry := range registration.Webhooks {
		if entry.Name == name {
			return *entry.ClientConfig.URL
		}
	}
	s.Fatalf("the webhook has no entry %s", name)
	return ""
}

func TestAStrangersReviewHoldsNoGPU(t *testing.T) {
	s := driverSite(t, 1)
	unused := lab.Claim("unused", 7)
	s.create(unused)
	s.wantGPUs(s.claimer("first", 1, nil), 0) // so the extender has seen the claim

	request := &admissionv1.AdmissionRequest{Operation: admissionv1.Update}
	request.UserInfo.Username = "system:serviceaccount:" + lab.Namespace + ":" + names.SchedulerAccount
	request.OldObject.Object = unused
	request.Object.Object = s.withAllocation(unused, 1, 2, 3, 4, 5, 6, 7)
	body, err := json.Marshal(admissionv1.AdmissionReview{Request: request})
	must(t, err)
	url := s.webhookURL("claims.gpu-islands.io")
	call, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, bytes.NewReader(body))
	must(t, err)
	call.Header.Set("Content-Type", "application/json")
	stranger := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	response, err := stranger.Do(call)
	must(t, err)
	must(t, response.Body.Close())
	if response.StatusCode != http.StatusForbidden {
		t.Errorf("the stranger gets %s", response.Status)
	}

	s.wantGPUs(s.claimer("next", 4, nil), 4, 5, 6, 7)
	stored := s.kubectl("get", "pods,resourceclaims", "--output=yaml", "--show-managed-fields")
	if strings.Contains(stored, "reviewed") {
		t.Errorf("a review's mark was stored:\n%s", stored)
	}
}

func TestOfSimultaneousAllocationsOfOneGPUOneIsStored(t *testing.T) {
	s := driverSite(t, 1)
	refusals := make([]error, 8)
	var writes []*resourcev1.ResourceClaim
	for i := range refusals {
		claim := lab.Claim(fmt.Sprint("rival-", i), 1)
		s.create(claim)
		writes = append(writes, s.withAllocation(claim, 3))
	}
	var writers sync.WaitGroup
	for i, claim := range writes {
		writers.Go(func() { refusals[i] = cluster.Client.Status().Update(t.Context(), claim) })
	}
	writers.Wait()

	stored := 0
	for _, err := range refusals {
		if err == nil {
			stored++
		} else if !strings.Contains(err.Error(), "is allocated to another claim") {
			t.Error(err)
		}
	}
	if stored != 1 {
		t.Errorf("%d claims have the GPU", stored)
	}
}

func TestTwoSchedulersFillANodeWithoutSharingAGPU(t *testing.T) {
	s := driverSite(t, 1)
	s.create(lab.Template("gpus", 1))
	var pods []*corev1.Pod
	for i := range gpusPerNode {
		pod := lab.Pod(fmt.Sprint("pod-", i), 0, lab.FromTemplate("gpus"))
		pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "lab.invalid/start"}}
		if i%2 == 0 {
			byDefaultScheduler(pod)
		}
		s.create(pod)
		pods = append(pods, pod)
	}
	var openers sync.WaitGroup
	for _, pod := range pods {
		openers.Go(func() {
			open := client.RawPatch("application/merge-patch+json", []byte(`{"spec": {"schedulingGates": null}}`))
			if err := cluster.Client.Patch(t.Context(), pod, open); err != nil {
				t.Error(err)
			}
		})
	}
	openers.Wait()

	holders := map[string]string{}
	for _, pod := range pods {
		gpu := s.allocated(pod).String()
		if holders[gpu] != "" {
			t.Errorf("%s and %s have GPU %s", holders[gpu], pod.Name, gpu)
		}
		holders[gpu] = pod.Name
	}
}

func TestTheDefaultSchedulerCannotSplitARequirePod(t *testing.T) {
	s := driverSite(t, 1)
	s.create(lab.Template("gpus", 2))
	pod := lab.Pod("strict", 0, lab.FromTemplate("gpus"), lab.WithPolicy(names.Require), byDefaultScheduler)
	s.create(pod)
	s.wantUnscheduled(pod, "GPUs that are not NVLinked")
	s.removeInBackground("pod", pod.Name)
}

func TestOurSchedulerAllocatesNoGPUWithoutAReview(t *testing.T) {
	s := driverSite(t, 1)
	kubeconfig, err := cluster.Account(t.Context(), names.SchedulerAccount, s.namespace, nil)
	must(t, err)
	claim := lab.Claim("marked", 1)
	claim.Annotations = map[string]string{names.KeyPrefix + "reviewed": "by its owner"}
	s.create(claim)
	patch, err := json.Marshal(map[string]any{"status": s.withAllocation(claim, 0).Status})
	must(t, err)
	review := s.webhookURL("claims.review.gpu-islands.io")
	token := path.Base(path.Dir(review))

	extender.Kill()
	defer s.restartExtender()
	_, err = cluster.Kubectl(t.Context(), "--kubeconfig", kubeconfig, "--namespace", s.namespace,
		"patch", "resourceclaim", claim.Name, "--subresource=status", "--type=merge", "--patch", string(patch))
	refusal := fmt.Sprint(err)
	const failed = `failed calling webhook "claims.gpu-islands.io"`
	if !strings.Contains(refusal, failed) || strings.Contains(refusal, token) {
		t.Errorf("the write gets %s", refusal)
	}
}
