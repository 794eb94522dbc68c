package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// Config is what a webhook is told.
type Config struct {
	Address string
	// Namespace holds the certificate's Secret.
	Namespace string
	CertLife  time.Duration
	// FabricLevels are those that a gang can stay within.
	FabricLevels []string
	// Workloads, if set, reviews Kueue's.
	Workloads admission.Handler
	// Claims is nil unless the nodes of a DRA driver are served.
	Claims *Claims
	// PassThrough reports whether an admin has switched placement off.
	PassThrough func() bool
}

// Scheduler is the one to which pods are sent.
type Scheduler interface {
	// Fresh reports whether it has renewed its lease of late.
	Fresh() bool
}

// Webhook answers the API server's admission reviews.
type Webhook struct {
	config      Config
	api         client.Client
	scheduler   Scheduler
	certificate atomic.Pointer[tls.Certificate]
	reviews     *prometheus.CounterVec
	replicas    replicas
}

// New returns a webhook that is not ready until [Webhook.Run] has a certificate.
func New(config Config, api client.Client, scheduler Scheduler, metrics prometheus.Registerer) *Webhook {
	w := &Webhook{config: config, api: api, scheduler: scheduler}
	w.reviews = promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "gpu_islands_webhook_pods_total",
		Help: "GPU pods that the webhook sent to the scheduler, left to the default one, or rejected.",
	}, []string{"outcome"})
	for _, o := range []outcome{routed, unrouted, rejected} {
		w.reviews.WithLabelValues(string(o))
	}
	promauto.With(metrics).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "gpu_islands_scheduler_lease_fresh",
		Help: "1 while a kube-scheduler renews the lease, without which the webhook routes no pod.",
	}, func() float64 {
		if scheduler.Fresh() {
			return 1
		}
		return 0
	})
	return w
}

// Ready returns an error until the API server can trust the webhook.
func (w *Webhook) Ready() error {
	if w.certificate.Load() == nil {
		return errors.New("the webhook has no certificate yet; if that lasts, see the log")
	}
	return nil
}

// Run serves until ctx ends.
func (w *Webhook) Run(ctx context.Context) error {
	host, portText, err := net.SplitHostPort(w.config.Address)
	port, portErr := strconv.Atoi(portText)
	if err != nil || portErr != nil || port < 1 {
		return fmt.Errorf("--webhook-bind-address is %q: use a form such as :9443", w.config.Address)
	}
	w.replicas.port = portText
	current := func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return w.certificate.Load(), w.Ready() }
	serveCurrent := func(config *tls.Config) { config.GetCertificate = current }
	server := webhook.NewServer(webhook.Options{Host: host, Port: port, TLSOpts: []func(*tls.Config){serveCurrent}})
	server.Register("/pods", &admission.Webhook{Handler: w})
	if w.config.Workloads != nil {
		server.Register("/workloads", &admission.Webhook{Handler: w.config.Workloads})
	}
	if w.config.Claims != nil {
		server.Register(claimsPath, &admission.Webhook{Handler: admission.HandlerFunc(w.reviewClaim)})
	}
	go w.keepCertified(ctx)
	return server.Start(ctx)
}
