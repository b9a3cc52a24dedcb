package api_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	datastream "cloud.google.com/go/datastream/apiv1"
	pb "cloud.google.com/go/datastream/apiv1/datastreampb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"golang.org/x/oauth2"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"millrace/e2e/harness"
	"millrace/internal/mysqltest"
)

func TestGooglesClient(t *testing.T) {
	t.Parallel()
	db := harness.MySQL(t, true)
	db.Exec(`CREATE TABLE t (id INT PRIMARY KEY, price DECIMAL(7, 2) NOT NULL, ssn VARCHAR(9)); INSERT INTO t VALUES (1, 1.5, '123456789');
		CREATE TABLE u (id INT PRIMARY KEY) SELECT 1 id; CREATE TABLE v (id INT PRIMARY KEY) SELECT 1 id; CREATE TABLE skipped LIKE u`)
	s, ctx := harness.Serve(t), t.Context()
	c, err := datastream.NewRESTClient(ctx, option.WithEndpoint("http://"+s.Address), option.WithHTTPClient(&http.Client{
		Transport: &oauth2.Transport{Base: new(http.Transport), Source: oauth2.StaticTokenSource(&oauth2.Token{AccessToken: harness.Token})},
	}))
	harness.Must(t, err)
	defer c.Close()

	host, text, _ := strings.Cut(db.Address, ":")
	port, err := strconv.ParseInt(text, 10, 32)
	harness.Must(t, err)
	create := func(id string, p *pb.ConnectionProfile) (*pb.ConnectionProfile, error) {
		operation, err := c.CreateConnectionProfile(ctx, &pb.CreateConnectionProfileRequest{Parent: harness.Parent, ConnectionProfileId: id, ConnectionProfile: p})
		harness.Must(t, err)
		return operation.Wait(ctx)
	}
	account := &pb.MysqlProfile{Hostname: host, Port: int32(port), Username: mysqltest.User, Password: "wrong"}
	_, err = create("db", &pb.ConnectionProfile{Profile: &pb.ConnectionProfile_MysqlProfile{MysqlProfile: account}})
	harness.Contains(t, fmt.Sprint(err), "refused the user or password")
	account.Password = mysqltest.Password
	from, err := create("db", &pb.ConnectionProfile{DisplayName: "Shop", Profile: &pb.ConnectionProfile_MysqlProfile{MysqlProfile: account}})
	harness.Must(t, err)
	to, err := create("files", &pb.ConnectionProfile{Profile: &pb.ConnectionProfile_GcsProfile{GcsProfile: &pb.GcsProfile{Bucket: "my-bucket", RootPath: "/cdc"}}})
	harness.Must(t, err)
	var listed []string
	for p, err := range c.ListConnectionProfiles(ctx, &pb.ListConnectionProfilesRequest{Parent: harness.Parent, PageSize: 1}).All() {
		harness.Must(t, err)
		harness.Lacks(t, p.String()+from.String(), mysqltest.Password)
		listed = append(listed, p.Name)
	}
	if !slices.Equal(listed, []string{from.Name, to.Name}) {
		t.Errorf("the profiles are %q", listed)
	}

	// The template asks for the stream, and then for a table's columns with no depth.
	tree := func(table string, columns ...*pb.MysqlColumn) *pb.MysqlRdbms {
		return &pb.MysqlRdbms{MysqlDatabases: []*pb.MysqlDatabase{{Database: "app", MysqlTables: []*pb.MysqlTable{{Table: table, MysqlColumns: columns}}}}}
	}
	found, err := c.DiscoverConnectionProfile(ctx, &pb.DiscoverConnectionProfileRequest{
		Parent: harness.Parent, Target: &pb.DiscoverConnectionProfileRequest_ConnectionProfileName{ConnectionProfileName: from.Name},
		DataObject: &pb.DiscoverConnectionProfileRequest_MysqlRdbms{MysqlRdbms: tree("t")},
	})
	harness.Must(t, err)
	var columns []string
	for _, c := range found.GetMysqlRdbms().MysqlDatabases[0].MysqlTables[0].MysqlColumns {
		columns = append(columns, fmt.Sprint(c.OrdinalPosition, " ", c.Column, " ", c.DataType, " ", c.PrimaryKey, c.Nullable, c.Length, c.Scale))
	}
	if want := []string{"1 id INT true false 0 0", "2 price DECIMAL false false 0 2", "3 ssn VARCHAR false true 9 0"}; !slices.Equal(columns, want) {
		t.Errorf("the columns are %q", columns)
	}

	excluded := tree("t", &pb.MysqlColumn{Column: "ssn"})
	excluded.MysqlDatabases = append(excluded.MysqlDatabases, tree("skipped").MysqlDatabases...)
	ask := &pb.CreateStreamRequest{Parent: harness.Parent, StreamId: "shop", ValidateOnly: true, Stream: &pb.Stream{
		DisplayName: "Shop",
		SourceConfig: &pb.SourceConfig{SourceConnectionProfile: from.Name, SourceStreamConfig: &pb.SourceConfig_MysqlSourceConfig{
			MysqlSourceConfig: &pb.MysqlSourceConfig{IncludeObjects: &pb.MysqlRdbms{MysqlDatabases: []*pb.MysqlDatabase{{Database: "app"}}}, ExcludeObjects: excluded},
		}},
		DestinationConfig: &pb.DestinationConfig{DestinationConnectionProfile: to.Name, DestinationStreamConfig: &pb.DestinationConfig_GcsDestinationConfig{
			GcsDestinationConfig: &pb.GcsDestinationConfig{Path: "/shop", FileRotationInterval: durationpb.New(100 * time.Millisecond)},
		}},
		BackfillStrategy: &pb.Stream_BackfillAll{BackfillAll: &pb.Stream_BackfillAllStrategy{
			ExcludedObjects: &pb.Stream_BackfillAllStrategy_MysqlExcludedObjects{MysqlExcludedObjects: tree("u")},
		}},
	}}
	validate := func() (string, error) {
		operation, err := c.CreateStream(ctx, ask)
		harness.Must(t, err)
		_, failure := operation.Wait(ctx)
		metadata, err := operation.Metadata()
		harness.Must(t, err)
		return metadata.ValidationResult.String(), failure
	}
	const grant = " REPLICATION SLAVE ON *.* %s '" + mysqltest.User + "'@'127.0.0.1'"
	db.Exec("REVOKE"+grant, "FROM")
	checks, err := validate()
	db.Exec("GRANT"+grant, "TO")
	harness.Contains(t, fmt.Sprint(err), "GRANT")
	harness.Contains(t, checks, "FAILED", "PASSED")
	checks, err = validate()
	harness.Must(t, err)
	harness.Lacks(t, checks, "FAILED")
	const name = harness.Parent + "/streams/shop"
	missing := func() {
		t.Helper()
		var refusal *googleapi.Error
		if _, err := c.GetStream(ctx, &pb.GetStreamRequest{Name: name}); !errors.As(err, &refusal) || refusal.Code != http.StatusNotFound {
			t.Fatalf("a stream that is not there gives %v", err)
		}
	}
	missing()

	ask.ValidateOnly, ask.RequestId = false, "8d3f0c5e-0000-4000-8000-000000000001"
	for range 2 { // as a client does that has lost the reply
		_, err = validate()
		harness.Must(t, err)
	}
	await := func(state pb.Stream_State) {
		t.Helper()
		s.Await("the stream is "+state.String(), func() bool {
			got, err := c.GetStream(ctx, &pb.GetStreamRequest{Name: name})
			harness.Must(t, err)
			return got.State == state && got.SourceConfig.SourceConnectionProfile == from.Name && got.SourceConfig.GetMysqlSourceConfig() != nil
		})
	}
	turn := func(state pb.Stream_State) {
		t.Helper()
		operation, err := c.UpdateStream(ctx, &pb.UpdateStreamRequest{Stream: &pb.Stream{Name: name, State: state}, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"state"}}})
		harness.Must(t, err)
		_, err = c.UpdateStreamOperation(operation.Name()).Wait(ctx)
		harness.Must(t, err)
		await(state)
	}
	await(pb.Stream_NOT_STARTED)
	turn(pb.Stream_RUNNING)
	s.AwaitRows("shop", "SELECT COLUMNS('^[a-z]') FROM app.t", "1,1.50")

	turn(pb.Stream_PAUSED)
	db.Exec("INSERT INTO t VALUES (2, 2, '987654321'); INSERT INTO u VALUES (2)")
	s.Stop()
	s.Restart()
	await(pb.Stream_PAUSED)
	s.AwaitRows("shop", "SELECT count(*) FROM app.t", "1")
	turn(pb.Stream_RUNNING)
	s.AwaitRows("shop", "SELECT (SELECT count(*) FROM app.t), list(id) FROM app.u", "2,[2]")

	object, err := c.LookupStreamObject(ctx, &pb.LookupStreamObjectRequest{Parent: name, SourceObjectIdentifier: &pb.SourceObjectIdentifier{
		SourceIdentifier: &pb.SourceObjectIdentifier_MysqlIdentifier{MysqlIdentifier: &pb.SourceObjectIdentifier_MysqlObjectIdentifier{Database: "app", Table: "u"}},
	}})
	harness.Must(t, err)
	_, err = c.StartBackfillJob(ctx, &pb.StartBackfillJobRequest{Object: object.Name})
	harness.Must(t, err)
	s.Await("the backfill is done", func() bool {
		now, err := c.GetStreamObject(ctx, &pb.GetStreamObjectRequest{Name: object.Name})
		harness.Must(t, err)
		return now.BackfillJob.State == pb.BackfillJob_COMPLETED
	})
	s.AwaitRows("shop", "SELECT id FROM app.u ORDER BY id", "1", "2")
	var jobs []string
	for o, err := range c.ListStreamObjects(ctx, &pb.ListStreamObjectsRequest{Parent: name, PageSize: 2}).All() {
		harness.Must(t, err)
		jobs = append(jobs, fmt.Sprint(o.DisplayName, " ", o.BackfillJob.State, " ", o.BackfillJob.Trigger))
	}
	if slices.Sort(jobs); !slices.Equal(jobs, []string{"app.t COMPLETED AUTOMATIC", "app.u COMPLETED MANUAL", "app.v COMPLETED AUTOMATIC"}) {
		t.Errorf("the objects are %q", jobs)
	}
	if _, err := c.ListOperations(ctx, &longrunningpb.ListOperationsRequest{Name: harness.Parent}).Next(); err != nil {
		t.Errorf("the operations: %v", err)
	}

	_, err = c.DeleteConnectionProfile(ctx, &pb.DeleteConnectionProfileRequest{Name: from.Name})
	harness.Contains(t, fmt.Sprint(err), "the stream shop uses this profile")
	deletion, err := c.DeleteStream(ctx, &pb.DeleteStreamRequest{Name: name})
	harness.Must(t, err)
	harness.Must(t, deletion.Wait(ctx))
	missing()
	removal, err := c.DeleteConnectionProfile(ctx, &pb.DeleteConnectionProfileRequest{Name: from.Name})
	harness.Must(t, err)
	harness.Must(t, removal.Wait(ctx))
	s.Stop()
	_, err = os.Stat(s.Path("buckets/my-bucket/cdc/shop/app_t"))
	harness.Must(t, err)
	stored, err := os.ReadFile(s.Path("api.json"))
	harness.Must(t, err)
	harness.Lacks(t, s.Log.String()+string(stored), mysqltest.Password)
}
