package ui

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"k8s.io/client-go/rest"
)

func TestAPagesWatchesEndWhenItIsCrowdedOutOrIdle(t *testing.T) {
	// Nothing is loaded, so nothing connects.
	pages := newWatchedPages[int](t.Context(), &rest.Config{Host: "http://127.0.0.1"})
	opened := make([]*watched[int], maxWatchedPages+1)
	open := func(i int) {
		page, err := pages.open(strconv.Itoa(i))
		must(t, err)
		if opened[i] != nil && opened[i] != page {
			t.Errorf("a second tab of page %d got watches of its own", i)
		}
		opened[i] = page
	}
	ended := func() (all []int) {
		for i, page := range opened {
			if page.ctx.Err() != nil {
				all = append(all, i)
			}
		}
		return all
	}
	for i := range opened {
		open(i)
		open(0)
	}
	if pages.closeIdle(time.Now()); !slices.Equal(ended(), []int{1}) {
		t.Errorf("the watches of pages %v have ended, want only those of the page shown longest ago", ended())
	}
	if pages.closeIdle(time.Now().Add(watchIdleTimeout)); len(ended()) != len(opened) {
		t.Errorf("only the watches of pages %v have ended, though all are idle", ended())
	}
}
