//go:build linux

package soak_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
)

// usage is what the processes that did one job have used, in order of time.
type usage struct {
	samples []sample
	crowd   []string // the descriptors when there were the most
}

type sample struct{ kilobytes, descriptors, threads int }

// The two captures swap these jobs. A leader has connections to the source and the bucket that a standby lacks.
const leading, standingBy = "leading capture", "standby"

var memoryAndThreads = regexp.MustCompile(`(?s)RssAnon:\s*(\d+).*Threads:\s*(\d+)`)

func (k *soak) sample(m *member) {
	job := m.role
	if job == "capture" {
		if job = standingBy; m.leads() {
			job = leading
		}
	}
	if k.usage[job] == nil {
		k.usage[job] = &usage{}
	}
	u, proc := k.usage[job], fmt.Sprint("/proc/", m.daemon.Process.Pid)
	status, _ := os.ReadFile(proc + "/status")
	links, _ := filepath.Glob(proc + "/fd/*")
	if len(links) > len(u.crowd) {
		for i, link := range links {
			links[i], _ = os.Readlink(link)
		}
		u.crowd = links
	}
	if found := memoryAndThreads.FindSubmatch(status); found != nil {
		kilobytes, _ := strconv.Atoi(string(found[1]))
		threads, _ := strconv.Atoi(string(found[2]))
		u.samples = append(u.samples, sample{kilobytes, len(links), threads})
	}
}

// quarter gives the peaks of the nth quarter of the samples, and its median of descriptors.
func (u *usage) quarter(n int) (peak sample, usual int) {
	var descriptors []int
	for _, s := range u.samples[(n-1)*len(u.samples)/4 : n*len(u.samples)/4] {
		peak = sample{max(peak.kilobytes, s.kilobytes), max(peak.descriptors, s.descriptors), max(peak.threads, s.threads)}
		descriptors = append(descriptors, s.descriptors)
	}
	slices.Sort(descriptors)
	return peak, descriptors[len(descriptors)/2]
}

// burst is the descriptors of a cut that is being stored: a file and a connection for each of 8 uploads.
const burst = 16

// judgeUsage compares what each job used in the second quarter, when its caches had filled, and in the last.
func (k *soak) judgeUsage() {
	for _, job := range []string{leading, standingBy, "merge", "witness"} {
		u := k.usage[job]
		if u == nil || len(u.samples) < 4 {
			k.Errorf("it was too short to measure the %s", job)
			continue
		}
		early, usualEarly := u.quarter(2)
		late, usualLate := u.quarter(4)
		k.Logf("%s: at most %+v, then %+v; usually %d descriptors, then %d; the most were %q", job, early, late, usualEarly, usualLate, u.crowd)
		if late.kilobytes > early.kilobytes*5/4+20_000 || late.threads > early.threads+10 ||
			usualLate > usualEarly+10 || late.descriptors > early.descriptors+burst+10 {
			k.Errorf("%s has grown", job)
		}
	}
}
