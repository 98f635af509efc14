package screen

import (
	"strings"
	"testing"
)

func TestALongCommandInATreeCanBePasted(t *testing.T) {
	var got []string
	for _, line := range (Screen{Width: 40}).Tree([]Node{{Label: Plain.Text("Run: kubectl get appliedbundle -n flotilla-agent web -o yaml")}, {Label: Plain.Text("next")}}) {
		got = append(got, strings.TrimRight(line.String(), " "))
	}
	const want = `├─ Run:
  kubectl get appliedbundle -n \
  flotilla-agent web -o yaml
└─ next`
	if strings.Join(got, "\n") != want {
		t.Errorf("got:\n%s", strings.Join(got, "\n"))
	}
}
