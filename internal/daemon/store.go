package daemon

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	pb "cloud.google.com/go/datastream/apiv1/datastreampb"
	"github.com/google/renameio/v2"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"millrace/change"
	"millrace/internal/config"
)

// storeFile holds the profiles and streams that the API has made, with their passwords.
const storeFile = "api.json"

// record is a stream's definition, and what has been decided for it since.
type record struct {
	Stream *pb.Stream `json:"-"`
	// Definition is Stream while it is stored.
	Definition json.RawMessage `json:"stream"`
	Started    bool            `json:"started,omitempty"`
	// Bucket is what its profile's came to when it was made, so that other settings do not move it.
	Bucket        string `json:"bucket,omitempty"`
	StartPosition string `json:"start_position,omitempty"`
}

type stored struct {
	Format   int               `json:"format"`
	Profiles []json.RawMessage `json:"connection_profiles"`
	Streams  []record          `json:"streams"`
}

// HasStored reports whether the API has ever stored anything in a data directory.
func HasStored(cfg *config.Config) bool {
	_, err := os.Stat(filepath.Join(cfg.DataDir, storeFile))
	return err == nil
}

func (d *Daemon) load() error {
	path := filepath.Join(d.Config.DataDir, storeFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var all stored
	// A parser's error may quote a password.
	damaged := &change.Problem{Cause: path + " is damaged", Fix: "restore it from a backup"}
	if err := json.Unmarshal(data, &all); all.Format > change.Format {
		return change.OtherFormat(path, all.Format, change.Format)
	} else if err != nil {
		return damaged
	}
	for _, text := range all.Profiles {
		p := new(pb.ConnectionProfile)
		if protojson.Unmarshal(text, p) != nil {
			return damaged
		}
		d.profiles[p.Name] = p
	}
	for _, r := range all.Streams {
		if r.Stream = new(pb.Stream); protojson.Unmarshal(r.Definition, r.Stream) != nil {
			return damaged
		} else if d.units[r.Stream.Name] != nil {
			return &change.Problem{Cause: "the settings and the API each have a stream " + ID(r.Stream.Name), Fix: "give the one in the settings another id"}
		}
		u := &Unit{Name: r.Stream.Name, daemon: d, record: r}
		if u.cfg, u.failure = d.configure(&r, d.Profile); u.failure == nil {
			u.fingerprint, u.failure = u.cfg.Fingerprint(), d.checkApart(u.Name, u.cfg)
		}
		if d.units[u.Name] = u; u.failure != nil {
			u.cfg = nil
		}
	}
	return nil
}

// save stores all that the API has made, with the stream of some name replaced and some profiles added. If the record is nil,
// whatever has that name is removed. Once that is stored, the daemon has those profiles.
func (d *Daemon) save(name string, r *record, added ...*pb.ConnectionProfile) error {
	d.mu.RLock()
	profiles := maps.Clone(d.profiles)
	d.mu.RUnlock()
	records := map[string]*record{}
	for _, u := range d.Units() {
		if u.mu.Lock(); !u.Fixed {
			records[u.Name] = new(u.record)
		}
		u.mu.Unlock()
	}
	records[name] = r
	delete(profiles, name)
	for _, p := range added {
		profiles[p.Name] = proto.CloneOf(p)
	}
	all := stored{Format: change.Format}
	for _, name := range slices.Sorted(maps.Keys(profiles)) {
		text, err := protojson.Marshal(profiles[name])
		if err != nil {
			return err
		}
		all.Profiles = append(all.Profiles, text)
	}
	for _, name := range slices.Sorted(maps.Keys(records)) {
		if r := records[name]; r != nil {
			text, err := protojson.Marshal(r.Stream)
			if all.Streams = append(all.Streams, *r); err != nil {
				return err
			}
			all.Streams[len(all.Streams)-1].Definition = text
		}
	}
	data, err := json.MarshalIndent(all, "", "  ")
	if err != nil {
		return err
	}
	if err := renameio.WriteFile(filepath.Join(d.Config.DataDir, storeFile), data, 0o600, renameio.WithTempDir(d.Config.DataDir)); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.profiles = profiles
	return nil
}
