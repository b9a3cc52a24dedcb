package daemon

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	pb "cloud.google.com/go/datastream/apiv1/datastreampb"
	"github.com/google/renameio/v2"
	"google.golang.org/protobuf/encoding/protojson"

	"millrace/change"
	"millrace/internal/config"
	"millrace/internal/stream"
)

// remainsFile is in the data directory of a stream that the API has deleted. It holds no secret.
const remainsFile = "deleted.json"

// remains says where a deleted stream has left its data.
type remains struct {
	record
	// Cut was the latest then. If the bucket has a later one, another Millrace has continued the stream.
	Cut int64 `json:"cut"`
}

func (d *Daemon) dirOf(id string) stream.DataDir {
	return stream.DataDir(filepath.Join(d.Config.StreamsDir(), id))
}

// noteDeleted is for a stream that has stopped and is still open.
func (u *Unit) noteDeleted(ctx context.Context) (err error) {
	cfg, r := u.Config(), remains{record: u.copyRecord()}
	if cfg == nil || !u.Dir().HasRun() {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	if r.Cut, err = stream.LastCut(ctx, cfg); err != nil {
		r.Cut = u.Status(ctx).Cut
	}
	if r.Definition, err = protojson.Marshal(r.Stream); err != nil {
		return err
	}
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return renameio.WriteFile(u.Dir().Path(remainsFile), data, 0o600, renameio.WithTempDir(string(u.Dir())))
}

// readRemains is nil for a stream that was taken out of the settings, or that an earlier release has deleted.
func readRemains(dir stream.DataDir) *remains {
	r := &remains{record: record{Stream: new(pb.Stream)}}
	data, err := os.ReadFile(dir.Path(remainsFile))
	if err != nil || json.Unmarshal(data, r) != nil || protojson.Unmarshal(r.Definition, r.Stream) != nil {
		return nil
	}
	return r
}

// Deleted returns the ids of the deleted streams whose data is still there.
func (d *Daemon) Deleted() []string {
	return slices.DeleteFunc(d.Settings().StreamIDs(), func(id string) bool { return d.Unit(Name(id)) != nil || !d.dirOf(id).IsDeleted() })
}

// erasure is what is known of a deleted stream's data.
type erasure struct {
	dir stream.DataDir
	cfg *config.Config
	// left is nil unless the API has deleted the stream.
	left *remains
	// shared is set if a stream of the daemon's has continued its files or its tables.
	shared error
}

// Erase removes a deleted stream's tables, files and data directory. With localOnly it leaves all that is outside the daemon's data directory,
// and all that another stream has continued. The daemon takes other changes meanwhile.
func (d *Daemon) Erase(ctx context.Context, id string, localOnly bool) error {
	var e *erasure
	err := d.change(func() (err error) {
		e, err = d.beginErasure(id)
		return err
	})
	if err != nil {
		return err
	}
	defer func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.erasing, Name(id))
	}()
	unlock, err := e.dir.Lock(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = unlock() }() // its file is gone by then

	log := d.logOf(Name(id))
	if !localOnly {
		if err := cmp.Or(d.checkFilesUnused(ctx, e), d.checkTablesUnused(e)); err != nil {
			return err
		} else if err := stream.EraseTables(ctx, e.cfg, log); err != nil {
			return fmt.Errorf("drop its tables: %w", err)
		}
	}
	if !localOnly || d.holds(e.cfg.Bucket) && d.checkFilesUnused(ctx, e) == nil {
		if err := stream.EraseFiles(ctx, e.cfg); err != nil {
			return fmt.Errorf("remove its files: %w", err)
		}
	}
	log.Info("erasing the deleted stream's data directory", "only_local_data", localOnly)
	return os.RemoveAll(string(e.dir))
}

// beginErasure keeps new streams away from the data, until its entry in erasing is removed.
func (d *Daemon) beginErasure(id string) (_ *erasure, err error) {
	if !slices.Contains(d.Deleted(), id) {
		return nil, NotFound("deleted stream " + id)
	}
	e := &erasure{dir: d.dirOf(id), left: readRemains(d.dirOf(id))}
	for _, u := range d.Units() {
		if cfg := u.Config(); cfg != nil && (isWithin(cfg.Bucket, string(e.dir)) || isWithin(cfg.Iceberg.Location, string(e.dir))) {
			return nil, &change.Problem{Cause: "the stream " + u.ID() + " keeps its files in " + string(e.dir), Fix: "delete that stream first"}
		}
	}
	if e.cfg, err = d.deletedConfig(e); err != nil {
		return nil, err
	}
	e.shared = d.checkApart(Name(id), e.cfg)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.erasing[Name(id)] != nil {
		return nil, e.shared
	}
	d.erasing[Name(id)] = e.cfg
	return e, nil
}

// deletedConfig goes by the places that the stream last ran with. It has the credentials for those only if the stream's profiles still lead there.
func (d *Daemon) deletedConfig(e *erasure) (*config.Config, error) {
	blank, err := config.Load(config.Inputs{File: os.DevNull, Flags: map[string][]string{"data_dir": {string(e.dir)}}})
	if err != nil {
		return nil, err
	}
	last, err := e.dir.LastRun(blank)
	if err != nil || e.left == nil {
		return last, err
	}
	places := func(c *config.Config) [4]string {
		return [4]string{absolute(c.Bucket), string(c.Prefix), c.Warehouse.URL(), c.Iceberg.Location}
	}
	if cfg, err := d.configure(&e.left.record, d.Profile); err == nil && places(cfg) == places(last) {
		return cfg, nil
	}
	return last, nil
}

const eraseLocally = "erase only its data on this machine, with localOnly=true"

var errElsewhere = &change.Problem{Cause: "the stream has data outside this daemon's data directory, which another Millrace may be using", Fix: eraseLocally}

// checkFilesUnused refuses files unless they are known to be as this daemon left them.
func (d *Daemon) checkFilesUnused(ctx context.Context, e *erasure) error {
	if e.shared != nil || e.left == nil && d.holds(e.cfg.Bucket) {
		return e.shared
	} else if e.left == nil {
		return errElsewhere
	}
	cut, err := stream.LastCut(ctx, e.cfg)
	if cut > e.left.Cut {
		return &change.Problem{Cause: "another Millrace has written to the stream's bucket since it was deleted", Fix: eraseLocally}
	}
	return err
}

// checkTablesUnused refuses the outside tables of a stream that was in the settings, since those may have moved to another machine.
func (d *Daemon) checkTablesUnused(e *erasure) error {
	if e.left == nil && !e.cfg.Warehouse.Embedded() && (e.cfg.Warehouse.Kind != config.Iceberg || !d.holds(e.cfg.Iceberg.Location)) {
		return errElsewhere
	}
	return nil
}

// holds reports whether a folder is in the daemon's data directory.
func (d *Daemon) holds(folder string) bool { return isWithin(folder, d.Config.DataDir) }

func isWithin(place, folder string) bool {
	return place != "" && strings.HasPrefix(absolute(place)+"/", absolute(folder)+"/")
}
