package credentials

import (
	"fmt"
	"maps"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func read(t *testing.T, format Format, secret *corev1.Secret) ClientConfig {
	t.Helper()
	creds, err := format.Read(secret)
	if err != nil {
		t.Fatal(err)
	}
	return creds
}

func TestOnlyANewInvitationUndoesARenewal(t *testing.T) {
	given := Hub{Cluster: "eu-1", Server: "https://hub.example.com", Token: "given"}
	secret := &corev1.Secret{Data: given.Data()}
	for _, token := range []string{"first", "second"} {
		if err := (ToHub{}).SetToken(secret, token); err != nil {
			t.Fatal(err)
		}
		maps.Copy(secret.Data, given.Data())
		if got := read(t, ToHub{}, secret).Config.BearerToken; got != token {
			t.Errorf("after applying the invitation again, the token is %q, want %q", got, token)
		}
	}
	given.Token = "invited"
	maps.Copy(secret.Data, given.Data())
	if got := read(t, ToHub{}, secret).Config.BearerToken; got != "invited" {
		t.Errorf("after a new invitation, the token is %q", got)
	}
}

func TestALongLivedTokenOverrulesAnEarlierAgentsRenewal(t *testing.T) {
	secret := &corev1.Secret{Data: Hub{Cluster: "eu-1", Server: "https://hub.example.com", Token: "given", LongLived: true}.Data()}
	if err := (ToHub{}).SetToken(secret, "renewed"); err != nil {
		t.Fatal(err)
	}
	if got := read(t, ToHub{}, secret).Config.BearerToken; got != "given" {
		t.Errorf("the token is %q", got)
	}
}

func TestAnInvitationOverwritesEverySettingOfAJoin(t *testing.T) {
	secret := &corev1.Secret{Data: Hub{Cluster: "eu-1", Server: "https://a", ServerName: "a", CA: []byte("a"), Token: "a", LongLived: true, Proxy: "http://a"}.Data()}
	invited := Hub{Cluster: "eu-1", Server: "https://b", CA: []byte{}, Token: "b"}
	maps.Copy(secret.Data, invited.Data())
	if got, err := FromSecret(secret); err != nil || !reflect.DeepEqual(got, invited) {
		t.Errorf("got %+v and %v", got, err)
	}
}

func TestAProxyIsCheckedAndNeverQuoted(t *testing.T) {
	for proxy, valid := range map[string]bool{
		"http://proxy.example.com:3128": true, "http://u:hush@proxy.example.com/\n": true, "socks5://[::1]:1080": true,
		"proxy.example.com:3128": false, "https://u:hush@proxy.example.com": false, "http://u:hush#1@proxy.example.com": false,
		"http://u:hush%@proxy.example.com": false, "http://u:1/hush@proxy.example.com": false,
	} {
		_, err := FromSecret(&corev1.Secret{Data: Hub{Cluster: "eu-1", Server: "https://hub.example.com", Token: "a", Proxy: proxy}.Data()})
		if (err == nil) != valid || strings.Contains(fmt.Sprint(err), "hush") {
			t.Errorf("%q: got %v", proxy, err)
		}
	}
}

func kubeconfig(cluster, user string) *corev1.Secret {
	return &corev1.Secret{Data: map[string][]byte{KeyKubeconfig: fmt.Appendf(nil, `
current-context: c
contexts: [{name: c, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: "https://spoke.example.com", %s}}]
users: [{name: u, user: {%s}}, {name: unused, user: {client-key: /absent}}]`, cluster, user)}}
}

func TestAKubeconfigMustBeSelfContained(t *testing.T) {
	for want, secret := range map[string]*corev1.Secret{
		"exec would run a program":                kubeconfig("", "exec: {command: hush}"),
		"auth-provider would run":                 kubeconfig("", "auth-provider: {name: hush}"),
		"tokenFile would read a file":             kubeconfig("", "tokenFile: hush"),
		"client-certificate would read a file":    kubeconfig("", "client-certificate: hush"),
		"client-key would read a file":            kubeconfig("", "client-key: hush"),
		"certificate-authority would read a file": kubeconfig("certificate-authority: hush", "token: hush"),
		"contradict":         kubeconfig("", "token: hush, username: hush, password: hush"),
		"is no kubeconfig":   kubeconfig("", "token: [hush]"),
		"no current-context": {Data: map[string][]byte{KeyKubeconfig: []byte("current-context: hush")}},
		"missing or empty":   {},
	} {
		_, err := ToSpoke{}.Read(secret)
		if message := fmt.Sprint(err); !strings.Contains(message, want) || strings.Contains(message, "hush") {
			t.Errorf("got %q, want %q and none of the Secret's data", message, want)
		}
	}
}

func TestRenewingAKubeconfigChangesOnlyItsToken(t *testing.T) {
	secret := kubeconfig("", "token: given")
	before := read(t, ToSpoke{}, secret)
	if err := (ToSpoke{}).SetToken(secret, "renewed"); err != nil {
		t.Fatal(err)
	}
	if after := read(t, ToSpoke{}, secret); after.Config.BearerToken != "renewed" || after.ConfigHash != before.ConfigHash {
		t.Errorf("token %q, hash %s; before, %s", after.Config.BearerToken, after.ConfigHash, before.ConfigHash)
	}
	if read(t, ToSpoke{}, kubeconfig("tls-server-name: other", "token: given")).ConfigHash == before.ConfigHash {
		t.Error("another server has the same hash")
	}
}
