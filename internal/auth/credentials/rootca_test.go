package credentials

import (
	"crypto"
	"crypto/ed25519"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
)

// authorities makes a CA certificate for each name. Names with the same first letter share a key.
type authorities map[string][]byte

func (a authorities) bundle(t *testing.T, names string) (pem []byte) {
	t.Helper()
	for name := range strings.FieldsSeq(names) {
		if a[name] == nil {
			var key crypto.Signer = ed25519.NewKeyFromSeed(slices.Repeat([]byte{name[0]}, ed25519.SeedSize))
			certificate, err := cert.NewSelfSignedCACert(cert.Config{CommonName: name}, key)
			if err != nil {
				t.Fatal(err)
			}
			a[name], _ = cert.EncodeCertificates(certificate)
		}
		pem = append(pem, a[name]...)
	}
	return pem
}

// published parses "old new", or "old/new" for a server that only "new" verifies.
func (a authorities) published(t *testing.T, names string) PublishedCA {
	t.Helper()
	names, inUse, _ := strings.Cut(names, "/")
	return PublishedCA{PEM: a.bundle(t, names), InUse: parseCerts(a.bundle(t, inUse))}
}

func trustedNames(t *testing.T, format Format, secret *corev1.Secret) string {
	t.Helper()
	certificates, _ := cert.ParseCertsPEM(read(t, format, secret).Config.CAData)
	var names []string
	for _, c := range certificates {
		names = append(names, c.Subject.CommonName)
	}
	return strings.Join(names, " ")
}

func TestTheTrustedCAFollowsThePublishedOne(t *testing.T) {
	cas := authorities{}
	for name, tc := range map[string]struct {
		given     string
		published []string
		want      string
	}{
		"no rotation":                           {"old", []string{"old"}, "old"},
		"an overlap":                            {"old", []string{"old", "old new"}, "old new"},
		"the old CA is retired":                 {"old", []string{"old new", "new"}, "new"},
		"an overlap that was missed":            {"old", []string{"old", "new"}, "new"},
		"a certificate renewed with its key":    {"old", []string{"old2"}, "old old2"},
		"a load balancer's CA beside it stays":  {"balancer old", []string{"old new", "new"}, "balancer new"},
		"a proxy's CA is left alone":            {"proxy", []string{"old", "old new"}, "proxy"},
		"the system's roots are left alone":     {"", []string{"old"}, ""},
		"a restore publishes the old CA":        {"old", []string{"old new", "new", "old/new"}, "new old"},
		"and is then corrected":                 {"old", []string{"old new", "new", "old/new", "new/new"}, "new"},
		"a CA is retired once it is out of use": {"old", []string{"old", "new/old", "new/new"}, "new"},
		"an empty ConfigMap takes nothing":      {"old", []string{"old", ""}, "old"},
	} {
		given := cas.bundle(t, tc.given)
		kubeconfig, err := Kubeconfig(&clientcmdapi.Cluster{Server: "https://example.com", CertificateAuthorityData: given}, "token")
		if err != nil {
			t.Fatal(err)
		}
		for format, secret := range map[Format]*corev1.Secret{
			ToHub{}:   {Data: Hub{Cluster: "eu-1", Server: "https://example.com", Token: "token", CA: given}.Data()},
			ToSpoke{}: {Data: map[string][]byte{KeyKubeconfig: kubeconfig}},
		} {
			for _, published := range tc.published {
				_, err := FollowCA(format, secret, cas.published(t, published))
				if again, _ := FollowCA(format, secret, cas.published(t, published)); err != nil || again {
					t.Errorf("%s, %T: error %v; changed again: %t", name, format, err, again)
				}
			}
			if got := trustedNames(t, format, secret); got != tc.want {
				t.Errorf("%s, %T: trusts %q, want %q", name, format, got, tc.want)
			}
		}
	}
}

func TestOnlyNewCredentialsUndoARotation(t *testing.T) {
	cas := authorities{}
	given := Hub{Cluster: "eu-1", Server: "https://example.com", Token: "token", CA: cas.bundle(t, "old")}
	secret := &corev1.Secret{Data: given.Data()}
	for _, published := range []string{"old new", "new"} {
		if _, err := FollowCA(ToHub{}, secret, cas.published(t, published)); err != nil {
			t.Fatal(err)
		}
	}
	maps.Copy(secret.Data, given.Data())
	if got := trustedNames(t, ToHub{}, secret); got != "new" {
		t.Errorf("after applying the invitation again, the agent trusts %q", got)
	}
	given.Token = "invited"
	maps.Copy(secret.Data, given.Data())
	if got := trustedNames(t, ToHub{}, secret); got != "new old" {
		t.Errorf("after a new invitation, the agent trusts %q", got)
	}
	if _, err := FollowCA(ToHub{}, secret, cas.published(t, "new/new")); err != nil || trustedNames(t, ToHub{}, secret) != "new" {
		t.Errorf("once it has connected, the agent trusts %q (%v)", trustedNames(t, ToHub{}, secret), err)
	}
	OverruleRenewedCA(secret.Data)
	if got := trustedNames(t, ToHub{}, secret); got != "old" {
		t.Errorf("after a join, the agent trusts %q", got)
	}
}
