package podquery

import (
	"bytes"
	"encoding/base64"
	"slices"
	"strings"
	"testing"
)

func TestOnlyTheQuerysKeyOpensABoundedAnswer(t *testing.T) {
	key, public, _ := NewKey()
	other, _, _ := NewKey()
	events := slices.Repeat([]Event{{Message: strings.Repeat("hush", 100)}}, 1000)
	for name, a := range map[string]Answer{"log": {Log: Log{Lines: bytes.Repeat([]byte("hush\xff\n\x00 "), MaxLog/8)}}, "events": {Events: events}} {
		sealed, err := Seal(public, a)
		raw, _ := base64.StdEncoding.DecodeString(sealed)
		// That is the CRD's limit.
		if err != nil || bytes.Contains(raw, []byte("hush")) || len(sealed) > 350000 {
			t.Fatalf("%s: %d bytes, error %v", name, len(sealed), err)
		}
		opened, err := Open(key, sealed)
		if err != nil || !bytes.Equal(opened.Log.Lines, a.Log.Lines) || opened.Cut != (len(opened.Events) < len(a.Events)) || opened.Cut != (name == "events") {
			t.Errorf("%s: %d events, cut %t, error %v", name, len(opened.Events), opened.Cut, err)
		}
		if _, err := Open(other, sealed); err == nil {
			t.Errorf("%s: another key opens it", name)
		}
	}
	if _, err := Seal("short", Answer{}); err == nil {
		t.Error("a damaged key is accepted")
	}
}
