package credentials

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
)

const (
	// RootCAName is the ConfigMap in which Kubernetes publishes a cluster's CA certificates, in every namespace.
	RootCAName = "kube-root-ca.crt"
	// RootCAKey is the key of the certificates in that ConfigMap.
	RootCAKey = "ca.crt"

	// keyPublishedCA, in a Secret of either Format, has the certificates that the cluster has published so far.
	keyPublishedCA = "published-ca.crt"
	// maxPublished bounds that key. The oldest certificates are forgotten.
	maxPublished = 64
)

// PublishedCA is one version of RootCAName.
type PublishedCA struct {
	PEM []byte
	// InUse has the trusted certificates that verified the server which sent it.
	InUse []*x509.Certificate
}

// FollowCA updates the CA in a Secret, and reports whether the Secret changed. It adds the published certificates, and
// drops those that were published earlier. A certificate that was never published stays, since it may verify a load
// balancer. So does one that is in use, since a restored cluster publishes an outdated list at first.
//
// Nothing changes unless the Secret's CA is the cluster's own. So the system's roots and a proxy's CA are left alone.
func FollowCA(format Format, s *corev1.Secret, published PublishedCA) (changed bool, err error) {
	creds, err := format.Read(s)
	if err != nil {
		return false, err
	}
	trusted, earlier, now := parseCerts(creds.Config.CAData), parseCerts(s.Data[keyPublishedCA]), parseCerts(published.PEM)
	ever := union(earlier, now)
	if len(now) == 0 || !shareAKey(trusted, ever) {
		return false, nil
	}
	if changed = len(ever) > len(earlier); changed {
		s.Data[keyPublishedCA] = encodeCerts(union(earlier[max(0, len(earlier)-maxPublished):], now))
	}
	next := union(slices.DeleteFunc(slices.Clone(trusted), func(c *x509.Certificate) bool {
		return slices.ContainsFunc(earlier, c.Equal) && !slices.ContainsFunc(slices.Concat(now, published.InUse), c.Equal)
	}), now)
	if slices.Equal(next, trusted) {
		return changed, nil
	}
	return true, format.SetCA(s, encodeCerts(next))
}

// CAFingerprints returns the first 16 hex digits of the SHA-256 of each certificate.
func CAFingerprints(pem []byte) (fingerprints []string) {
	for _, c := range union(nil, parseCerts(pem)) {
		sum := sha256.Sum256(c.Raw)
		fingerprints = append(fingerprints, hex.EncodeToString(sum[:8]))
	}
	return fingerprints
}

// shareAKey compares keys, because a CA's certificate may be renewed with the same key.
func shareAKey(a, b []*x509.Certificate) bool {
	return slices.ContainsFunc(a, func(x *x509.Certificate) bool {
		return slices.ContainsFunc(b, func(y *x509.Certificate) bool {
			return bytes.Equal(x.RawSubjectPublicKeyInfo, y.RawSubjectPublicKeyInfo)
		})
	})
}

func union(a, b []*x509.Certificate) []*x509.Certificate {
	a = slices.Clone(a)
	for _, c := range b {
		if !slices.ContainsFunc(a, c.Equal) {
			a = append(a, c)
		}
	}
	return a
}

// parseCerts returns nil for an empty or damaged list.
func parseCerts(pem []byte) []*x509.Certificate {
	certificates, err := cert.ParseCertsPEM(pem)
	if err != nil {
		return nil
	}
	return certificates
}

func encodeCerts(certificates []*x509.Certificate) []byte {
	pem, _ := cert.EncodeCertificates(certificates...) // Writing to memory can't fail.
	return pem
}
