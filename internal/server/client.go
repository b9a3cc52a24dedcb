package server

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/cenkalti/backoff/v5"

	"millrace/internal/config"
	"millrace/internal/stream"
	"millrace/merger/duckdb"
)

// startPatience is how long to wait for a daemon that is starting or stopping.
const startPatience = 30 * time.Second

var errNoAnswer = errors.New("the daemon that holds the data directory does not answer")

// Do has the daemon answer a command, or answers it here if none is running.
func Do(ctx context.Context, cfg *config.Config, command Command, out io.Writer) error {
	cfg, err := stream.DataDir(cfg.DataDir).Recall(cfg)
	if err != nil {
		return err
	}
	_, err = backoff.Retry(ctx, func() (struct{}, error) {
		err := try(ctx, cfg, command, out)
		if err != nil && !errors.Is(err, errNoAnswer) && !errors.Is(err, duckdb.ErrLocked) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(50*time.Millisecond)), backoff.WithMaxElapsedTime(startPatience))
	return err
}

// Status is the state of a data directory's stream.
func Status(ctx context.Context, cfg *config.Config) (*stream.Status, error) {
	var reply bytes.Buffer
	if err := Do(ctx, cfg, Command{Status: true}, &reply); err != nil {
		return nil, err
	}
	status := new(stream.Status)
	return status, json.Unmarshal(reply.Bytes(), status)
}

// Letters are the open dead letters of a data directory's stream.
func Letters(ctx context.Context, cfg *config.Config) (letters []stream.Letters, err error) {
	var reply bytes.Buffer
	if err := Do(ctx, cfg, Command{Letters: true}, &reply); err != nil {
		return nil, err
	}
	err = json.Unmarshal(reply.Bytes(), &letters)
	return letters, err
}

func try(ctx context.Context, cfg *config.Config, command Command, out io.Writer) error {
	dir := stream.DataDir(cfg.DataDir)
	running, err := dir.Running()
	if err != nil {
		return err
	}
	if running {
		var c contact
		data, err := os.ReadFile(dir.Path(contactFile))
		if os.IsPermission(err) {
			return err
		} else if err != nil || json.Unmarshal(data, &c) != nil {
			return errNoAnswer
		}
		if command.Status || command.Verify != nil || command.Letters && c.Merges || c.Warehouse {
			return c.ask(ctx, command, out)
		}
	}

	if command.Verify != nil {
		return errors.New("the daemon has stopped")
	} else if command.viewing() {
		view, err := stream.StoredView(ctx, cfg, time.Now())
		if err != nil {
			return err
		}
		return command.run(ctx, out, nil, view)
	}
	w, err := stream.OpenWarehouse(ctx, cfg)
	if err != nil {
		return err
	}
	return errors.Join(command.run(ctx, out, w, nil), w.Close())
}

func (c contact) ask(ctx context.Context, command Command, out io.Writer) error {
	body, err := json.Marshal(command)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+c.Address+"/command", bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+c.Token)
	// A transport of its own goes through no proxy.
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return fmt.Errorf("%w: %w", errNoAnswer, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%w: %s", errNoAnswer, response.Status)
	}
	if _, err := io.Copy(out, response.Body); err != nil {
		return fmt.Errorf("the daemon's answer was broken off: %w", err)
	}
	trailer := response.Trailer.Get(errorTrailer)
	if trailer == "" {
		return nil
	}
	var message string
	if err := json.Unmarshal([]byte(trailer), &message); err != nil {
		return err
	}
	return errors.New(message)
}
