package laketest

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

// Proxy stands before a server, and passes each request through a function.
func Proxy(address string, between func(w http.ResponseWriter, r *http.Request, server http.Handler)) *httptest.Server {
	target, _ := url.Parse(address) // a test has just started it
	server := &httputil.ReverseProxy{Transport: new(http.Transport), ErrorLog: log.New(io.Discard, "", 0), Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Host = r.In.Host // which is signed
	}}
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { between(w, r, server) }))
}

// Sign is for a request to S3 whose headers a proxy has changed.
func Sign(r *http.Request) {
	r.Header.Del("Expect")
	key := aws.Credentials{AccessKeyID: AccessKey, SecretAccessKey: SecretKey}
	_ = v4.NewSigner().SignHTTP(r.Context(), key, r, r.Header.Get("X-Amz-Content-Sha256"), "s3", "us-east-1", time.Now()) // the store refuses it otherwise
}

// IgnoreConditions makes a store one that has no conditional writes.
func IgnoreConditions(w http.ResponseWriter, r *http.Request, store http.Handler) {
	if r.Header.Get("If-None-Match") != "" {
		r.Header.Del("If-None-Match")
		Sign(r)
	}
	store.ServeHTTP(w, r)
}
