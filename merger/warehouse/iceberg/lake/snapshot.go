package lake

import (
	"bytes"
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/change"
	"millrace/internal/bucket"
)

// fullManifest is the number of entries from which a manifest stays as it is until it loses one. Smaller ones join the next that is written.
const fullManifest = 128

// manifestFolder is apart from the files of metadata, which each commit lists. An hour's expired manifests would slow that down.
const manifestFolder = "metadata/manifests/"

// manifestKind is what the entries of one manifest have in common.
type manifestKind struct {
	content iceberg.ManifestContent
	spec    int32
}

func kindOf(f iceberg.DataFile) manifestKind {
	if f.ContentType() == iceberg.EntryContentData {
		return manifestKind{iceberg.ManifestContentData, f.SpecID()}
	}
	return manifestKind{iceberg.ManifestContentDeletes, f.SpecID()}
}

// writeSnapshot stores the manifests of one. If its operation is empty, the changes decide.
func (d *Draft) writeSnapshot(ctx context.Context, head *Table, next table.Metadata, changes delta, operation table.Operation, summary iceberg.Properties) (table.Snapshot, error) {
	s := table.Snapshot{SnapshotID: rand.Int64(), SequenceNumber: next.LastSequenceNumber() + 1, SchemaID: new(next.CurrentSchema().ID)}
	if parent := next.CurrentSnapshot(); parent != nil {
		s.ParentSnapshotID = &parent.SnapshotID
	}
	s.Summary = summarize(head, changes, operation)
	maps.Copy(s.Summary.Properties, summary)

	written := map[manifestKind][]iceberg.ManifestEntry{}
	for _, f := range changes.added {
		written[kindOf(f)] = append(written[kindOf(f)], iceberg.NewManifestEntry(iceberg.EntryStatusADDED, &s.SnapshotID, nil, nil, f))
	}
	var list []iceberg.ManifestFile
	for _, m := range head.manifests {
		kind := manifestKind{m.file.ManifestContent(), m.file.PartitionSpecID()}
		if lacksSource(next.CurrentSchema(), next.PartitionSpecByID(int(kind.spec))) {
			continue
		}
		loses := slices.ContainsFunc(m.entries, func(e iceberg.ManifestEntry) bool { return changes.removed[keyOf(e.DataFile())] })
		if loses || len(m.entries) < fullManifest && written[kind] != nil {
			written[kind] = append(written[kind], m.entries...)
		} else if len(m.entries) > 0 {
			list = append(list, m.file)
		}
	}
	for kind, entries := range written {
		for some := range slices.Chunk(entries, 8*fullManifest) {
			m, err := d.writeManifest(ctx, next, &s, kind, some, changes.removed)
			if err != nil {
				return s, err
			}
			list = append(list, withEmptyBounds(m))
		}
	}
	return s, d.writeList(ctx, next, &s, list)
}

func (d *Draft) writeManifest(
	ctx context.Context, next table.Metadata, s *table.Snapshot, kind manifestKind, entries []iceberg.ManifestEntry, removed map[string]bool,
) (iceberg.ManifestFile, error) {
	var out bytes.Buffer
	w, err := iceberg.NewManifestWriter(next.Version(), &out, *next.PartitionSpecByID(int(kind.spec)), next.CurrentSchema(), s.SnapshotID, iceberg.WithManifestWriterContent(kind.content))
	for i := 0; i < len(entries) && err == nil; i++ {
		switch e := entries[i]; {
		case e.SnapshotID() == s.SnapshotID:
			err = w.Add(e)
		case removed[keyOf(e.DataFile())]:
			err = w.Delete(e)
		default:
			err = w.Existing(e)
		}
	}
	if err == nil {
		err = w.Close()
	}
	if err != nil {
		return nil, &change.Problem{Cause: "cannot describe the files of " + d.Name.String(), Err: err, Fix: "change iceberg_partition, which takes decimals of only one type"}
	}
	name, data := d.newName(manifestFolder, ".avro"), withScales(out.Bytes())
	if err := bucket.Create(ctx, d.lake.Place.Store, name, data); err != nil {
		return nil, err
	}
	return w.ToManifestFile(d.lake.Place.Root+name, int64(len(data)))
}

func (d *Draft) writeList(ctx context.Context, next table.Metadata, s *table.Snapshot, list []iceberg.ManifestFile) error {
	var out bytes.Buffer
	if err := iceberg.WriteManifestList(next.Version(), &out, s.SnapshotID, s.ParentSnapshotID, &s.SequenceNumber, next.NextRowID(), list); err != nil {
		return err
	}
	if next.Version() >= 3 { // the list has given row ids to the manifests that had none
		s.AddedRows = new(int64(0))
		for _, m := range list {
			if m.ManifestContent() == iceberg.ManifestContentData && m.FirstRowID() == nil {
				*s.AddedRows += m.AddedRows() + m.ExistingRows()
			}
		}
	}
	name := d.newName(manifestFolder, "-list.avro")
	s.ManifestList = d.lake.Place.Root + name
	return bucket.Create(ctx, d.lake.Place.Store, name, out.Bytes())
}

// summarize counts as Iceberg does. Some engines answer count(*) from the totals.
func summarize(head *Table, changes delta, operation table.Operation) *table.Summary {
	counts := map[string]int64{
		"total-records": 0, "total-data-files": 0, "total-delete-files": 0, "total-position-deletes": 0, "total-equality-deletes": 0, "total-files-size": 0,
	}
	count := func(f iceberg.DataFile, ofData, ofDeletes string) {
		if counts[ofDeletes+"-files-size"] += f.FileSizeBytes(); f.ContentType() == iceberg.EntryContentData {
			counts[ofData+"-data-files"]++
			counts[ofData+"-records"] += f.Count()
		} else {
			counts[ofDeletes+"-delete-files"]++
			counts[ofDeletes+"-position-deletes"] += f.Count()
		}
	}
	for _, m := range head.manifests {
		for _, e := range m.entries {
			if changes.removed[keyOf(e.DataFile())] {
				count(e.DataFile(), "deleted", "removed")
			} else {
				count(e.DataFile(), "total", "total")
			}
		}
	}
	for _, f := range changes.added {
		count(f, "added", "added")
		count(f, "total", "total")
	}
	switch {
	case operation != "":
	case counts["deleted-data-files"]+counts["added-delete-files"]+counts["removed-delete-files"] == 0:
		operation = table.OpAppend
	case counts["added-data-files"] == 0:
		operation = table.OpDelete
	default:
		operation = table.OpOverwrite
	}
	s := &table.Summary{Operation: operation, Properties: iceberg.Properties{}}
	for name, n := range counts {
		s.Properties[name] = strconv.FormatInt(n, 10)
	}
	return s
}
