package api

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	"millrace/avro"
	"millrace/internal/stream"
)

// Listing is a page of a folder.
type Listing struct {
	Names []string `json:"names"`
	Next  string   `json:"nextPageToken,omitempty"`
}

// Records are a page of a file.
type Records struct {
	Records []stream.Record `json:"records"`
	Next    string          `json:"nextPageToken,omitempty"`
}

func (a *API) files(r *request) error {
	return a.use(r, func(ctx context.Context, s *stream.Stream) error {
		names, err := s.Folder(ctx, r.query["folder"])
		if err != nil {
			return err
		}
		var l Listing
		if l.Names, l.Next, err = r.page(names); err != nil {
			return err
		}
		return sendJSON(r, l)
	})
}

func (a *API) records(r *request) error {
	const most = 200
	skip, errSkip := strconv.Atoi(cmp.Or(r.query["pageToken"], "0"))
	count, errCount := strconv.Atoi(cmp.Or(r.query["pageSize"], "50"))
	if errSkip != nil || errCount != nil || skip < 0 || count < 1 || r.query["file"] == "" {
		return invalid("file is required, and pageToken and pageSize must be numbers")
	}
	return a.use(r, func(ctx context.Context, s *stream.Stream) error {
		records, more, err := s.Records(ctx, r.query["file"], skip, min(count, most))
		if errors.Is(err, avro.ErrDamaged) {
			return invalid(err.Error())
		} else if err != nil {
			return err
		}
		page := Records{Records: append([]stream.Record{}, records...)}
		if more {
			page.Next = strconv.Itoa(skip + len(records))
		}
		return sendJSON(r, page)
	})
}

func (a *API) recentFiles(r *request) error {
	from, err := strconv.ParseInt(cmp.Or(r.query["pageToken"], "0"), 10, 64)
	if err != nil {
		return invalid("pageToken is not one that a reply has given")
	}
	return a.use(r, func(ctx context.Context, s *stream.Stream) error {
		page, err := s.Files(ctx, r.table(), from)
		if err != nil {
			return err
		}
		return sendJSON(r, page)
	})
}

func (a *API) findRow(r *request) error {
	search, err := readJSON[stream.RowSearch](r)
	if err != nil {
		return err
	} else if search.Table == "" || len(search.Values) == 0 {
		return invalid("schema, table and values are required")
	}
	return a.use(r, func(ctx context.Context, s *stream.Stream) error {
		page, err := s.FindRow(ctx, search)
		if err != nil {
			return err
		}
		return sendJSON(r, page)
	})
}
