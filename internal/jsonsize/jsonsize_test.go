package jsonsize

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestOfCountsTheTextAndItsJSON(t *testing.T) {
	for _, text := range []string{"", "plain", `<a href="x">&amp;</a>`, "a\nb\t\x01", `\u003c \\`, "é\u2028😀"} {
		encoded, err := json.Marshal(text)
		if err != nil {
			t.Fatal(err)
		}
		if got := Of(encoded); got.Plain != len(text)+len(`""`) || got.Stored() != len(encoded) {
			t.Errorf("%s: got %d plain and %d stored", encoded, got.Plain, got.Stored())
		}
	}
	if raw, escaped := Of([]byte(`"<&>"`)), Of([]byte(`"\u003c\u0026\u003e"`)); raw != escaped {
		t.Errorf("the size depends on the sender's escapes: %#v and %#v", raw, escaped)
	}
}

func TestARefusalGivesBothSizesAndTheCause(t *testing.T) {
	binary := Size{Plain: 1600 << 10}
	binary.CountAsBinary(map[string][]byte{"a": make([]byte, 1200<<10)})
	for want, size := range map[string]Size{
		"<nil>": {Plain: 1 << 10, Escapes: MaxStored - 1<<10},
		"it takes 1281 KiB, and the limit is 1280 KiB as stored":                                            {Plain: MaxStored, Escapes: 1},
		"it takes 240 KiB, but 1440 KiB as Kubernetes stores it (in JSON, each <, > or & takes 6 bytes":     Of([]byte(strings.Repeat("<", 240<<10))),
		"it takes 1200 KiB, but 1600 KiB as Kubernetes stores it (in JSON, binaryData grows by a third), a": binary,
	} {
		if got := fmt.Sprint(size.CheckStored("it")); !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
