package ui

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
)

// A page has a bounded size, whatever the fleet's.
const (
	notesPerPage = 5
	namesPerNote = 3
	overviewRows = 10
	rowsPerPage  = 50
	// revisionsShown counts from the newest.
	revisionsShown = 5
)

// page is what a template gets.
type page struct {
	Snapshot
	Hub   Hub
	Query url.Values
	// Section is the entry of the navigation that the page belongs to.
	Section, Title string
	Notices        []string

	template string
	status   int
}

// content is a struct that embeds a page.
type content interface{ common() *page }

func (p *page) common() *page { return p }

func (s *Server) page(build func(*http.Request, *page) content) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p := &page{Snapshot: s.source.Snapshot(), Hub: s.hub, Query: r.URL.Query(), status: http.StatusOK}
		p.Notices = slices.Clone(p.Overview.Warnings)
		c := build(r, p)
		var html bytes.Buffer
		if err := s.templates.ExecuteTemplate(&html, c.common().template, c); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.WriteHeader(p.status)
		_, _ = html.WriteTo(w)
	})
}

// With links to the same page, with one parameter changed.
func (p *page) With(name string, value any) string {
	query := maps.Clone(p.Query)
	query.Set(name, fmt.Sprint(value))
	return "?" + query.Encode()
}

// number is 0 for a parameter that is missing or isn't a number.
func (p *page) number(name string) int {
	n, _ := strconv.Atoi(p.Query.Get(name))
	return n
}

// selector is nil if the page has none, or one that doesn't parse.
func (p *page) selector() labels.Selector {
	selector, err := labels.Parse(p.Query.Get("selector"))
	if err != nil {
		p.Notices = append(p.Notices, "The clusters aren't filtered, because the selector is invalid. Write it like region=eu,tier!=test.")
	}
	if err != nil || selector.Empty() {
		return nil
	}
	return selector
}

// missing keeps polling like any page, so it turns into the object's page when the object appears.
func (p *page) missing(what string) content {
	p.template, p.Title, p.status = "missing", "There is no "+text.Line(what, v1alpha1.MaxMessageLength), http.StatusNotFound
	return p
}

func referenceIn(query url.Values) v1alpha1.WorkloadReference {
	return v1alpha1.WorkloadReference{Kind: query.Get("kind"), Namespace: query.Get("namespace"), Name: query.Get("name")}
}

// ShowsNamespaces is false if every workload is in one namespace.
func (p *page) ShowsNamespaces() bool { return p.Overview.Scope.All }

func overviewPage(_ *http.Request, p *page) content {
	problems, others := p.Notes(time.Now())
	totals := p.Totals()
	p.template, p.Section = "overview", "overview"
	var severity view.Severity
	p.Title, severity = headline(totals, problems)
	if p.HubDown {
		p.Title, severity = "The hub isn't running", view.SeverityError
	}
	return struct {
		*page
		Severity         view.Severity
		Count            view.Totals
		Problems, Others lists.Page[view.Note]
		Grid             *view.Grid
	}{
		p, severity, totals,
		lists.PageOf(problems, p.number("problems"), notesPerPage), lists.PageOf(others, p.number("others"), notesPerPage),
		view.NewGrid(p.Dashboard, view.GridOptions{Rows: overviewRows, ColumnPage: p.number("columns")}),
	}
}

// headline answers "is anything wrong?" in one line.
func headline(t view.Totals, problems []view.Note) (string, view.Severity) {
	workloads, clusters := map[v1alpha1.WorkloadReference]bool{}, 0
	for _, note := range problems {
		clusters += len(note.Clusters)
		for _, w := range note.Workloads {
			workloads[w.WorkloadReference] = true
		}
	}
	var troubled []string
	if len(workloads) > 0 {
		troubled = append(troubled, text.Count(len(workloads), "workload"))
	}
	if clusters > 0 {
		troubled = append(troubled, text.Count(clusters, "cluster"))
	}
	switch {
	case len(workloads)+clusters == 1:
		return troubled[0] + " needs attention", view.SeverityOf(problems[0].State)
	case len(problems) > 0:
		return strings.Join(troubled, " and ") + " need attention", view.SeverityOf(problems[0].State)
	case t.Workloads == 0:
		return "No workloads to show", view.SeverityWaiting
	case t.ReadyWorkloads < t.Workloads:
		return "Nothing is failing. Waiting for " + text.Count(t.Workloads-t.ReadyWorkloads, "workload"), view.SeverityWaiting
	default:
		return "Every workload is ready", view.SeverityOK
	}
}

func workloadsPage(_ *http.Request, p *page) content {
	p.template, p.Section, p.Title = "workloads", "workloads", "Workloads"
	return struct {
		*page
		Grid *view.Grid
	}{p, view.NewGrid(p.Dashboard, view.GridOptions{
		ClusterLabel: p.Query.Get("cluster-label"), WorkloadLabel: p.Query.Get("workload-label"),
		Clusters: p.selector(), Search: p.Query.Get("search"),
		Rows: rowsPerPage, RowPage: p.number("page"), ColumnPage: p.number("columns"),
	})}
}

func clustersPage(_ *http.Request, p *page) content {
	p.template, p.Section, p.Title = "clusters", "clusters", "Clusters"
	search := strings.ToLower(strings.TrimSpace(p.Query.Get("search")))
	clusters := slices.DeleteFunc(p.Fleet.Matching(p.selector()), func(c view.Cluster) bool { return !strings.Contains(c.Name, search) })
	return struct {
		*page
		Clusters lists.Page[view.Cluster]
		// Heartbeats is false for a user who may not read them.
		Heartbeats bool
	}{p, lists.PageOf(clusters, p.number("page"), rowsPerPage), slices.ContainsFunc(clusters, func(c view.Cluster) bool { return !c.LastSeen.IsZero() })}
}

// details falls back to the workload's status alone. It doesn't wait for a hub that is known not to answer.
func (s *Server) details(p *page, w *view.Workload) *Details {
	if p.Err == nil {
		details, err := s.source.Details(w)
		if err == nil {
			return details
		}
		p.Notices = append(p.Notices, "Only the workload's status is shown: "+err.Error())
	}
	return &Details{Detail: view.NewDetail(*w, nil)}
}

func (s *Server) workloadPage(_ *http.Request, p *page) content {
	p.Section = "workloads"
	ref := referenceIn(p.Query)
	listed := p.Workload(ref)
	if listed == nil {
		return p.missing("workload " + view.QualifiedName(ref))
	}
	p.template, p.Title, p.Notices = "workload", listed.Argument(), nil
	details := s.details(p, listed)
	p.Notices = append(p.Notices, details.Warnings...)
	w := &details.Workload
	var revisions []revision
	if details.History != nil {
		revisions = lists.Map(details.History.Revisions, newRevision)
		slices.Reverse(revisions)
	}
	return struct {
		*page
		W         *view.Workload
		Rollout   *rollout
		Shares    lists.Page[view.Share]
		Moves     lists.Page[view.Share]
		Revisions lists.Page[revision]
		PodsKey   string
	}{
		p, w, newRollout(w), lists.PageOf(w.SharesByUrgency(), p.number("page"), overviewRows), lists.PageOf(w.Moves(), p.number("moves"), overviewRows),
		lists.PageOf(revisions, 1, revisionsShown), podsKey(w, p.Query.Get("on")),
	}
}

// revision has the time and the cause of its latest rollout. After an undo, that is later than its creation.
type revision struct {
	view.Revision
	Applied time.Time
	Cause   string
}

func newRevision(r view.Revision) revision {
	if n := len(r.Rollouts); n > 0 {
		return revision{r, r.Rollouts[n-1].Started.Time, r.Rollouts[n-1].ChangeCause}
	}
	return revision{Revision: r, Applied: r.Created.Time}
}

// rollout is a workload's stages, each with its clusters.
type rollout struct {
	State, Message string
	Stages         []stage
}

type stage struct {
	v1alpha1.StageStatus
	Shares lists.Page[view.Share]
}

func newRollout(w *view.Workload) *rollout {
	if w.Rollout == nil || w.State == view.StatePending {
		return nil
	}
	r := &rollout{}
	if w.Rollout.Phase == v1alpha1.RolloutComplete && w.Rollout.LastGoodRevision == w.Revision {
		// What is unready now, as in a move, is no part of the rollout.
		r.State, r.Message = string(w.Rollout.Phase), w.Rollout.Message
		return r
	}
	shares := w.RolloutShares()
	behind := func(s view.Share) bool { return s.Revision != w.Revision || w.RunsEarlierPods(s) }
	if w.Rollout.Phase == v1alpha1.RolloutProgressing && w.Rollout.LastGoodRevision == w.Revision && !slices.ContainsFunc(shares, behind) {
		// The phase is also Progressing while a move or a scale-up waits for new replicas.
		r.Message = "No change is being rolled out: every cluster has been given this revision."
		return r
	}
	r.State, r.Message = w.RolloutPhase()
	slices.SortStableFunc(shares, func(a, b view.Share) int { return view.CompareStates(w.RolloutState(a), w.RolloutState(b)) })
	for _, status := range w.Rollout.Stages {
		inStage := slices.DeleteFunc(slices.Clone(shares), func(s view.Share) bool { return cmp.Or(s.Stage, v1alpha1.LastStage) != status.Name })
		r.Stages = append(r.Stages, stage{status, lists.PageOf(inStage, 1, notesPerPage)})
	}
	return r
}

func (s *Server) clusterPage(_ *http.Request, p *page) content {
	p.Section = "clusters"
	name := p.Query.Get("name")
	c := p.Cluster(name)
	if c == nil {
		return p.missing("cluster " + name)
	}
	p.template, p.Title = "cluster", name
	shares := p.SharesOn(name)
	return struct {
		*page
		C       *view.Cluster
		Remarks []view.Note
		Drain   *drain
		Shares  lists.Page[view.WorkloadShare]
		// Unlisted warns of the workloads whose status can't say whether they run here.
		Unlisted lists.Page[string]
	}{
		p, c, (&view.Fleet{Clusters: []view.Cluster{*c}}).Notes(time.Now()), s.drain(p, c),
		lists.PageOf(shares.Workloads, p.number("page"), rowsPerPage), lists.PageOf(shares.Warnings, 1, namesPerNote),
	}
}

// drain is what a drain has left on one cluster.
type drain struct {
	*view.Drain
	Remaining lists.Page[view.RemainingShare]
	// OtherNamespaces counts the remaining workloads that the page doesn't read, and so can't explain.
	OtherNamespaces int
	// Waiting says why a drain with no remaining share hasn't ended.
	Waiting error
}

// drain is nil unless the cluster is being drained, and the progress can be read.
func (s *Server) drain(p *page, c *view.Cluster) *drain {
	if c.TaintState() != "Drained" || p.Err != nil {
		return nil
	}
	model, err := s.source.Drain(c.Name, p.Overview)
	if err != nil {
		p.Notices = append(p.Notices, "The drain's progress can't be read: "+err.Error())
		return nil
	}
	// The drain has its own watch, which may not have seen the taint yet. It then lists no shares.
	if len(model.Uncordoned) > 0 {
		return nil
	}
	scope := p.Overview.Scope
	shown := slices.DeleteFunc(slices.Clone(model.Shares), func(r view.RemainingShare) bool { return !scope.All && r.Namespace != scope.Namespace })
	d := &drain{Drain: model, Remaining: lists.PageOf(shown, p.number("remaining"), overviewRows), OtherNamespaces: len(model.Shares) - len(shown)}
	if len(model.Shares) == 0 {
		_, d.Waiting = model.Outcome()
	}
	return d
}

// Narrowed links to the grid of one group's clusters, with the page's other filters.
func (p *page) Narrowed(group view.Group) string {
	selector := group.Selector()
	if current, err := labels.Parse(p.Query.Get("selector")); err == nil && !current.Empty() {
		selector = current.String() + "," + selector
	}
	return link("workloads", "selector", selector, "search", p.Query.Get("search"), "workload-label", p.Query.Get("workload-label"))
}

// Repeats reports whether the top of a workload's page already has a message.
func (*page) Repeats(w *view.Workload, message string) bool {
	return !w.Ready && strings.Contains(w.Message, message)
}
