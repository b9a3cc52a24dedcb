package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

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

// noteDeleted leaves no note if the bucket cannot be read. Only the stream's data on this machine can then be erased.
func (u *Unit) noteDeleted(ctx context.Context) (err error) {
	cfg, r := u.Config(), remains{record: u.copyRecord()}
	if cfg == nil || !u.Dir().HasRun() {
		return nil
	}
	if r.Cut, err = stream.LastCut(ctx, cfg); err != nil {
		u.daemon.logOf(u.Name).Warn("cannot note where the deleted stream ends", "error", err)
		return nil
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

// Erase removes a deleted stream's tables, files and data directory. With localOnly it leaves all that is outside the daemon's data directory.
func (d *Daemon) Erase(ctx context.Context, id string, localOnly bool) error {
	return d.change(func() error {
		if !slices.Contains(d.Deleted(), id) {
			return NotFound("deleted stream " + id)
		}
		dir, log := d.dirOf(id), d.logOf(Name(id))
		unlock, err := dir.Lock(ctx)
		if err != nil {
			return err
		}
		defer func() { _ = unlock() }() // its file is gone by then
		left := readRemains(dir)
		cfg, err := d.deletedConfig(id, left)
		if err != nil {
			return err
		}
		taken := d.checkApart(Name(id), cfg)
		if !localOnly {
			if err := errors.Join(taken, d.checkErasable(ctx, cfg, left)); err != nil {
				return err
			} else if err := stream.EraseTables(ctx, cfg, log); err != nil {
				return fmt.Errorf("drop its tables: %w", err)
			}
		}
		if taken == nil && (!localOnly || d.holds(cfg.Bucket)) {
			if err := stream.EraseFiles(ctx, cfg); err != nil {
				return fmt.Errorf("remove its files: %w", err)
			}
		}
		log.Info("erasing the deleted stream's data directory", "only_local_data", localOnly)
		return os.RemoveAll(string(dir))
	})
}

// deletedConfig has the warehouse's password only for as long as the stream's profiles are there.
func (d *Daemon) deletedConfig(id string, left *remains) (*config.Config, error) {
	if left != nil {
		if cfg, err := d.configure(&left.record, d.Profile); err == nil {
			return cfg, nil
		}
	}
	cfg, err := d.Settings().Select(id)
	if err != nil {
		return nil, err
	}
	return d.dirOf(id).Recall(cfg)
}

// checkErasable refuses data elsewhere, unless it is known to be as this daemon left it.
func (d *Daemon) checkErasable(ctx context.Context, cfg *config.Config, left *remains) error {
	const fix = "erase only its data on this machine, with localOnly=true"
	if left == nil {
		if d.holds(cfg.Bucket) && (cfg.Warehouse.Embedded() || cfg.Warehouse.Kind == config.Iceberg && d.holds(cfg.Iceberg.Location)) {
			return nil
		}
		return &change.Problem{Cause: "the stream has data outside this daemon's data directory, which another Millrace may be using", Fix: fix}
	}
	cut, err := stream.LastCut(ctx, cfg)
	if cut > left.Cut {
		return &change.Problem{Cause: "another Millrace has written to the stream's bucket since it was deleted", Fix: fix}
	}
	return err
}

// holds reports whether a folder is in the daemon's data directory.
func (d *Daemon) holds(folder string) bool {
	root, errRoot := filepath.Abs(d.Config.DataDir)
	path, errPath := filepath.Abs(folder)
	return !config.IsRemote(folder) && errRoot == nil && errPath == nil && strings.HasPrefix(path, root+string(filepath.Separator))
}
