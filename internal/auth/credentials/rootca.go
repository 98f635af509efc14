package credentials

import (
	"bytes"
	"crypto/x509"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
)

const (
	// RootCAName is the ConfigMap in which Kubernetes publishes a cluster's CA certificates, in every namespace.
	RootCAName = "kube-root-ca.crt"
	// RootCAKey is the key of the certificates in that ConfigMap.
	RootCAKey = "ca.crt"

	// keyPublishedCA, in a Secret of either Format, has the published certificates that were last followed.
	keyPublishedCA = "published-ca.crt"
)

// FollowCA updates the CA in a Secret from the certificates that the cluster publishes. It reports whether the Secret changed.
func FollowCA(format Format, s *corev1.Secret, published []byte) (changed bool, err error) {
	creds, err := format.Read(s)
	if err != nil {
		return false, err
	}
	trusted, last := creds.Config.CAData, s.Data[keyPublishedCA]
	next, related := nextCA(trusted, last, published)
	if !related || bytes.Equal(next, trusted) && bytes.Equal(published, last) {
		return false, nil
	}
	s.Data[keyPublishedCA] = published
	if bytes.Equal(next, trusted) {
		return true, nil
	}
	return true, format.SetCA(s, next)
}

// nextCA returns the certificates to trust. It adds the published ones, and drops those that were published last time
// and no longer are. A certificate that was never published stays, since it may verify a load balancer.
//
// related is false, and nothing changes, unless trusted comes from this cluster's CA. So system roots and the CA
// of a proxy are left alone.
func nextCA(trusted, lastPublished, published []byte) (next []byte, related bool) {
	// An error leaves no certificates, and so nothing in common.
	have, _ := cert.ParseCertsPEM(trusted)
	last, _ := cert.ParseCertsPEM(lastPublished)
	now, _ := cert.ParseCertsPEM(published)
	// Compare keys, because a CA's certificate may be renewed with the same key.
	related = len(now) > 0 && slices.ContainsFunc(slices.Concat(last, now), func(c *x509.Certificate) bool {
		return slices.ContainsFunc(have, func(h *x509.Certificate) bool {
			return bytes.Equal(h.RawSubjectPublicKeyInfo, c.RawSubjectPublicKeyInfo)
		})
	})
	if !related {
		return trusted, false
	}
	want := slices.DeleteFunc(slices.Clone(have), func(c *x509.Certificate) bool {
		return slices.ContainsFunc(last, c.Equal) && !slices.ContainsFunc(now, c.Equal)
	})
	for _, c := range now {
		if !slices.ContainsFunc(want, c.Equal) {
			want = append(want, c)
		}
	}
	if slices.Equal(want, have) {
		return trusted, true
	}
	// Encoding to memory can't fail.
	next, _ = cert.EncodeCertificates(want...)
	return next, true
}
