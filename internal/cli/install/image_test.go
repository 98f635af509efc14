package install

import "testing"

func TestImageChoice(t *testing.T) {
	for _, c := range []struct {
		images
		want string
	}{
		{images{version: "dev"}, "r.io/f:dev"},
		{images{version: "v0.0.0-20260101000000-0123456789ab"}, "r.io/f:dev"},
		{images{version: "v1.2.0"}, "r.io/f:v1.2.0"},
		{images{version: "v1.2.0", live: "r.io/f:v1.1.0"}, "r.io/f:v1.2.0"},
		{images{version: "dev", live: "r.io/f:v1.1.0"}, "r.io/f:v1.1.0"},
		{images{version: "v1.2.0", live: "mirror:5000/f:v1.1.0"}, "mirror:5000/f:v1.1.0"},
		{images{version: "v1.2.0", live: "mirror:5000/f", given: "mine"}, "mine"},
		{images{peer: "mirror:5000/f:v2"}, "mirror:5000/f:v2"},
		{images{peer: "mirror:5000/f@sha256:ab", live: "mirror:5000/f:v1"}, "mirror:5000/f@sha256:ab"},
		{images{peer: "mirror:5000/f:v2", live: "mirror:6000/f:v1"}, "mirror:6000/f:v1"},
	} {
		c.shipped = "r.io/f:dev"
		if got := c.choose(); got != c.want {
			t.Errorf("%+v gave %s", c, got)
		}
	}
}
