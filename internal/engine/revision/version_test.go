package revision

import (
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// BenchmarkSecretVersion measures a guess at a Secret, which is also what the hub pays once for each.
func BenchmarkSecretVersion(b *testing.B) {
	for guess := 0; b.Loop(); guess++ {
		secretVersion("team", &corev1.Secret{Data: map[string][]byte{"pin": []byte(strconv.Itoa(guess))}})
	}
}
