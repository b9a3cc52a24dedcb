package lake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/apache/iceberg-go/table"

	"millrace/change"
)

const catalogTimeout = time.Minute

// RESTOptions say how to reach a REST catalog.
type RESTOptions struct {
	URL string
	// Warehouse is the name that the catalog has for it, if that serves several.
	Warehouse string
	// Token is sent as it is. Credential is OAuth2's client id, a colon and its secret, for which TokenURL or the catalog gives tokens.
	Token, Credential, Scope, TokenURL string
}

// REST is a catalog that is a server. It connects when it is first used.
type REST struct {
	RESTOptions
	mu     sync.Mutex
	client *rest.Catalog
}

func (r *REST) connect(ctx context.Context) (_ *rest.Catalog, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.client != nil {
		return r.client, nil
	}
	options := []rest.Option{rest.WithWarehouseLocation(r.Warehouse), rest.WithOAuthToken(r.Token), rest.WithCredential(r.Credential), rest.WithScope(r.Scope)}
	if address, err := url.Parse(r.TokenURL); err == nil && r.TokenURL != "" {
		options = append(options, rest.WithAuthURI(address))
	}
	r.client, err = rest.NewCatalog(ctx, "millrace", r.URL, options...)
	return r.client, err
}

// call gives the errors of some work their meaning.
func (r *REST) call(ctx context.Context, work func(context.Context, *rest.Catalog) error) error {
	ctx, cancel := context.WithTimeout(ctx, catalogTimeout)
	defer cancel()
	client, err := r.connect(ctx)
	if err == nil {
		err = work(ctx, client)
	}
	if err == nil {
		return nil
	} else if errors.Is(err, rest.ErrCommitFailed) || errors.Is(err, catalog.ErrTableAlreadyExists) {
		return ErrMoved
	}
	plain := errors.New(r.redact(err.Error()))
	switch {
	case errors.Is(err, rest.ErrUnauthorized), errors.Is(err, rest.ErrOAuthError), client == nil && errors.Is(err, rest.ErrForbidden):
		return &change.Problem{Cause: "the catalog " + r.URL + " refuses these credentials", Err: plain, Outage: true, Fix: "check iceberg_token or iceberg_credential"}
	case errors.Is(err, rest.ErrForbidden), errors.Is(err, rest.ErrBadRequest):
		return &change.Problem{Cause: "the catalog " + r.URL + " refuses", Err: plain, Outage: client == nil, Fix: "check iceberg_warehouse and iceberg_location, and that the account may create and change tables there"}
	}
	return fmt.Errorf("the catalog %s: %w", r.URL, plain)
}

// redact is for a server that repeats what it was sent.
func (r *REST) redact(message string) string {
	for _, secret := range []string{r.Token, r.Credential[strings.IndexByte(r.Credential, ':')+1:]} {
		if secret != "" {
			message = strings.ReplaceAll(message, secret, "[secret]")
		}
	}
	return message
}

func identifier(name change.Name) table.Identifier { return table.Identifier{name.Schema, name.Table} }

// Check implements Catalog.
func (r *REST) Check(ctx context.Context) error {
	return r.call(ctx, func(ctx context.Context, c *rest.Catalog) error {
		_, err := c.ListNamespaces(ctx, nil)
		return err
	})
}

// Load implements Catalog.
func (r *REST) Load(ctx context.Context, name change.Name, _ *Metadata) (m *Metadata, _ error) {
	err := r.call(ctx, func(ctx context.Context, c *rest.Catalog) error {
		t, err := c.LoadTable(ctx, identifier(name))
		if err == nil {
			m = &Metadata{Metadata: t.Metadata(), Path: t.MetadataLocation()}
		} else if errors.Is(err, catalog.ErrNoSuchTable) || errors.Is(err, catalog.ErrNoSuchNamespace) {
			return nil
		}
		return err
	})
	return m, err
}

// Create implements Catalog.
func (r *REST) Create(ctx context.Context, name change.Name, schema *iceberg.Schema, location string, properties iceberg.Properties) (m *Metadata, _ error) {
	err := r.call(ctx, func(ctx context.Context, c *rest.Catalog) error {
		namespace := table.Identifier{name.Schema}
		_, err := c.LoadNamespaceProperties(ctx, namespace)
		if errors.Is(err, catalog.ErrNoSuchNamespace) {
			err = c.CreateNamespace(ctx, namespace, iceberg.Properties{})
		}
		t, failure := c.CreateTable(ctx, identifier(name), schema, catalog.WithLocation(location), catalog.WithProperties(properties))
		if failure == nil {
			m = &Metadata{Metadata: t.Metadata(), Path: t.MetadataLocation()}
		} else if errors.Is(failure, catalog.ErrNoSuchNamespace) { // otherwise another table's turn has made it
			return cmp.Or(err, failure)
		}
		return failure
	})
	return m, err
}

// Commit implements Catalog.
func (r *REST) Commit(ctx context.Context, name change.Name, base *Metadata, updates []table.Update) (*Metadata, error) {
	var current *int64
	if s := base.CurrentSnapshot(); s != nil {
		current = &s.SnapshotID
	}
	requirements := []table.Requirement{
		table.AssertTableUUID(base.TableUUID()), table.AssertRefSnapshotID(table.MainBranch, current), table.AssertCurrentSchemaID(base.CurrentSchema().ID),
	}
	m := new(Metadata)
	err := r.call(ctx, func(ctx context.Context, c *rest.Catalog) (err error) {
		m.Metadata, m.Path, err = c.CommitTable(ctx, identifier(name), requirements, updates)
		return err
	})
	return m, err
}

// Settle implements Catalog.
func (*REST) Settle(context.Context, change.Name, *Metadata) error { return nil }

// Drop implements Catalog.
func (r *REST) Drop(ctx context.Context, name change.Name) error {
	return r.call(ctx, func(ctx context.Context, c *rest.Catalog) error { return c.DropTable(ctx, identifier(name)) })
}
