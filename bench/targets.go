package main

import (
	"math"
	"strings"
)

type target struct {
	heat, what string
	figure     float64
	// least is true if the limit is a lower one.
	least bool
	limit float64
}

func (r *results) targets() []target {
	// slower is for a contender that may take so many times as long as another, and faster for one that must have so many times its rate.
	slower := func(heat, name, than string, limit float64) target {
		return target{heat, name + ": time, to that of " + than, r.wall(heat, name) / r.wall(heat, than), false, limit}
	}
	faster := func(heat, name, than string, limit float64) target {
		return target{heat, name + ": rate, to that of " + than, r.wall(heat, than) / r.wall(heat, name), true, limit}
	}
	grows := func(heat, name, from string, limit float64) target {
		return target{heat, name + ": time, to that with " + from, r.wall(heat, name) / r.wall(from, name), false, limit}
	}
	memory := func(heat, name string, megabytes float64) target {
		return target{heat, name + ": peak MB", math.Round(r.peak(heat, name)), false, megabytes}
	}
	idleCPU := r.figure(atRest, idle, func(e *entry) float64 { return 100 * e.median().cpu.Seconds() })
	targets := []target{
		slower(orders, toAvro, rawRead, 2.5), faster(orders, toAvro, debeziumRead, 10), faster(orders, toAvro, loopRead, 5),
		slower(orders, toReplica, rawRead, 5), slower(orders, toReplica+noStaging, rawRead, 4), faster(orders, toReplica, replicaRead, 2),
		slower(orders, toReplica, earlierBuild, 1),
		faster(orders, toPostgres, replicaRead, 1), faster(orders, toPostgres+noStaging, replicaRead, 2),
		slower(orders, toIceberg, rawRead, 6), faster(orders, toIceberg, sparkMerge, 3),
		slower(orders, mergeAppendOnly, mergeOnly, 1.5), slower(orders, mergeDatastream, mergeOnly, 2),
		slower(orders, mergeTransform, mergeOnly, 10), slower(orders, mergeJSON, mergeOnly, 3),
		slower(orders, filteredToAvro, toAvro, 1.2), slower(orders, toHistory, toReplica, 2), grows(manyShards, toReplica, oneShard, 2),
		slower(small, toAvro, rawRead, 2), faster(small, toAvro, debeziumRead, 5),
		faster(manyTables, toReplica, replicaRead, 2), faster(blobs, toReplica, replicaRead, 1.5),
		slower(backfills, toAvro, selectRead, 1.25), faster(backfills, toAvro, debeziumRead, 5),
		slower(backfills, toReplica, selectRead, 1.25), slower(backfills, verifyRead, toReplica, 2),
		faster(postgresOrders, toAvro, debeziumRead, 4), slower(postgresOrders, toAvro, logicalRead, 1.5),
		faster(postgresOrders, toPostgres+noStaging, subscriberRead, 2), slower(postgresBackfill, toAvro, copyRead, 1.5),
		slower(merges, largeMerge, smallMerge, 3), slower(merges, largeMerge+inIceberg, smallMerge+inIceberg, 2),
		slower(manyCommits, lateCommits, earlyCommits, level), slower(manyCommits, wornScan, freshScan, 1.5),
		{manyCommits, "Metadata, late to early", r.peak(manyCommits, lateCommits) / r.peak(manyCommits, earlyCommits), false, level},
		slower(smallTables, firstMerge, firstMergeOfTenth, 12),
		{underLoad, latency + ": seconds", r.wall(underLoad, latency), false, 1},
		{underLoad, latency + inPostgres + ": seconds", r.wall(underLoad, latency+inPostgres), false, 0.5},
		{atRest, "Percent of a core", idleCPU / r.wall(atRest, idle), false, 1},
		grows(tenfold, toAvro, orders, 11), grows(tenfold, toReplica, orders, 11), grows(manyTables, toAvro, fewTables, 11), grows(manyTables, toReplica, fewTables, 11),
		memory(orders, toIceberg, 600), memory(orders, toReplicaLow, 450), memory(postgresOrders, toAvro, 200), memory(postgresBackfill, toAvro, 200),
	}
	for _, heat := range []string{orders, backfills, small, wide, blobs, tenfold, manyTables, linkedTables, transaction} {
		targets = append(targets, memory(heat, toAvro, 200))
	}
	for _, e := range r.entries {
		if merges := strings.HasPrefix(e.name, "Millrace to") && e.name != toAvro || strings.HasPrefix(e.name, mergeOnly) || e.name == firstMerge; merges {
			targets = append(targets, memory(e.heat, e.name, 1000))
		}
	}
	return targets
}
