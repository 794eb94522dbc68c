package webhook

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	certutil "k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
)

const (
	certInterval = 10 * time.Second
	certRetry    = 500 * time.Millisecond
	// previousKey keeps the certificate that other replicas may still be serving.
	previousKey = "previous.crt"
	// backdating is how far client-go sets a certificate's start back.
	backdating = time.Hour
)

// keepCertified has all replicas agree, through a Secret, on a certificate that the API server trusts.
func (w *Webhook) keepCertified(ctx context.Context) {
	var interval time.Duration
	step := func(ctx context.Context) (bool, error) {
		interval = min(certInterval, w.config.CertLife/10)
		if settled, err := w.certify(ctx); err != nil && !apierrors.IsConflict(err) && ctx.Err() == nil {
			slog.Error("keeping the webhook's certificate", "error", err)
			interval = min(interval, 4*certRetry)
		} else if !settled {
			interval = certRetry
		}
		return false, nil
	}
	_ = wait.DelayFunc(func() time.Duration { return interval }).Until(ctx, true, true, step) // it ends only with ctx
}

// certify takes one step: it issues a certificate, or has it trusted, or serves it.
func (w *Webhook) certify(ctx context.Context) (settled bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, certInterval)
	defer cancel()
	var secret corev1.Secret
	var registration registrationv1.MutatingWebhookConfiguration
	if err := w.api.Get(ctx, client.ObjectKey{Name: names.Project}, &registration); err != nil {
		return false, err
	}
	secretKey := client.ObjectKey{Namespace: w.config.Namespace, Name: names.WebhookSecret}
	if err := w.api.Get(ctx, secretKey, &secret); err != nil {
		return false, err
	}
	host, err := hostOf(registration)
	if err != nil {
		return false, err
	}

	current, life := secret.Data[corev1.TLSCertKey], w.config.CertLife
	certificate, err := tls.X509KeyPair(current, secret.Data[corev1.TLSPrivateKeyKey])
	if err != nil {
		current = nil
	}
	if leaf := certificate.Leaf; err != nil || leaf.VerifyHostname(host) != nil || time.Until(leaf.NotAfter) < life/3 {
		options := certutil.SelfSignedCertKeyOptions{Host: host, MaxAge: backdating + life}
		cert, key, err := certutil.GenerateSelfSignedCertKeyWithOptions(options)
		if err != nil {
			return false, err
		}
		if served := w.certificate.Load(); served != nil { // it need not be the Secret's, if passes have been slow
			current = nil
			for _, der := range served.Certificate {
				block := &pem.Block{Type: certutil.CertificateBlockType, Bytes: der}
				current = append(current, pem.EncodeToMemory(block)...)
			}
		}
		slog.Info("issuing the webhook's certificate", "host", host, "life", life)
		secret.Data = map[string][]byte{corev1.TLSCertKey: cert, corev1.TLSPrivateKeyKey: key, previousKey: current}
		return false, w.api.Update(ctx, &secret)
	}

	bundle, trusted := slices.Concat(current, secret.Data[previousKey]), true
	for i := range registration.Webhooks {
		target := &registration.Webhooks[i].ClientConfig
		trusted = trusted && bytes.Equal(target.CABundle, bundle)
		target.CABundle = bundle
	}
	if !trusted {
		return false, w.api.Update(ctx, &registration)
	}
	w.replicas.trust(host, bundle)
	w.certificate.Store(&certificate)
	return true, nil
}

// hostOf returns the name under which the API server calls the webhook.
func hostOf(registration registrationv1.MutatingWebhookConfiguration) (string, error) {
	if len(registration.Webhooks) == 0 {
		return "", errors.New("the MutatingWebhookConfiguration has no webhooks")
	}
	target := registration.Webhooks[0].ClientConfig
	if target.Service != nil {
		return fmt.Sprintf("%s.%s.svc", target.Service.Name, target.Service.Namespace), nil
	}
	address, err := url.Parse(*target.URL) // the API server has checked that it is one or the other
	if err != nil {
		return "", err
	}
	return address.Hostname(), nil
}
