package server

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/cenkalti/backoff/v5"

	"millrace/internal/api"
	"millrace/internal/daemon"
	"millrace/internal/stream"
	"millrace/merger/warehouse/duckdb"
)

// startPatience is how long to wait for a daemon that is starting or stopping.
const startPatience = 30 * time.Second

var (
	errNoAnswer = errors.New("the daemon that holds the data directory does not answer")
	errStopped  = errors.New("the daemon has stopped")
)

// patiently has the daemon of a data directory do something. The contact is nil if none is running.
func patiently(ctx context.Context, dir stream.DataDir, do func(*contact) error) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		c, err := contactOf(dir)
		if err == nil {
			err = do(c)
		}
		if err != nil && !errors.Is(err, errNoAnswer) && !errors.Is(err, duckdb.ErrLocked) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(50*time.Millisecond)), backoff.WithMaxElapsedTime(startPatience))
	return err
}

func contactOf(dir stream.DataDir) (*contact, error) {
	if running, err := dir.Running(); !running {
		return nil, err
	}
	c := new(contact)
	data, err := os.ReadFile(dir.Path(contactFile))
	if os.IsPermission(err) {
		return nil, err
	} else if err != nil || json.Unmarshal(data, c) != nil {
		return nil, errNoAnswer
	}
	return c, nil
}

var errNoStream = errors.New("the daemon has no stream of its own; name one with --stream, as millrace streams lists them")

// ask makes a request of the contact's stream. The route follows its name.
func (c *contact) ask(ctx context.Context, method, route string, body []byte, out io.Writer) error {
	if c.Stream == "" {
		return errNoStream
	}
	return c.call(ctx, method, c.Stream+route, body, out)
}

func (c *contact) call(ctx context.Context, method, path string, body []byte, out io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+c.Address+"/v1/"+path, bytes.NewReader(body))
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
		var failure api.Failure
		if json.NewDecoder(response.Body).Decode(&failure) != nil || response.StatusCode == http.StatusUnauthorized || failure.Error.Message == daemon.ErrClosed.Error() {
			return fmt.Errorf("%w: %s", errNoAnswer, cmp.Or(failure.Error.Message, response.Status))
		}
		return errors.New(failure.Error.Message)
	}
	if _, err := io.Copy(out, response.Body); err != nil {
		return fmt.Errorf("the daemon's answer was broken off: %w", err)
	}
	trailer := response.Trailer.Get(api.ErrorTrailer)
	if trailer == "" {
		return nil
	}
	var message string
	if err := json.Unmarshal([]byte(trailer), &message); err != nil {
		return err
	}
	return errors.New(message)
}
