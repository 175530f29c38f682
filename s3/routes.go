package s3

import (
	"net/http"
	"slices"
	"strings"

	"github.com/gofiber/fiber/v3"
	"github.com/versity/versitygw/auth"
	"github.com/versity/versitygw/metrics"
	"github.com/versity/versitygw/s3api/controllers"
	"github.com/versity/versitygw/s3err"
)

// A route is one operation of S3.
type route struct {
	method string
	// selector is the query parameter that tells the operation from others of its method. With a
	// leading "+", or as "+" alone, the request must also have the header x-amz-copy-source.
	selector string
	// name is the library's name for the operation, and action is the right that a policy must give for it.
	name   string
	action auth.Action
	body   bodyKind
	run    func(*call) (*controllers.Response, error)
}

type bodyKind int

const (
	// optionalDocument is XML or JSON that is read whole. Most requests have none.
	optionalDocument bodyKind = iota
	requiredDocument
	// partList is a document whose x-amz-checksum headers describe the object, and not the document.
	partList
	objectStream
	objectForm
)

type controller = controllers.S3ApiController

// library returns a route's function that runs one of the library's controllers, with the call as its back end.
func library(run func(controller, fiber.Ctx) (*controllers.Response, error)) func(*call) (*controllers.Response, error) {
	const readOnly, disableACL = false, true
	return func(c *call) (*controllers.Response, error) {
		return run(controllers.New(c, accounts{call: c}, nil, nil, nil, readOnly, disableACL, "", 0), c.ctx)
	}
}

var unknownRoute = route{name: "Unknown"}

// In each table the first match wins.
var serviceRoutes = []route{
	{"GET", "", metrics.ActionListAllMyBuckets, "", optionalDocument, library(controller.ListBuckets)},
}

var bucketRoutes = []route{
	{"GET", "location", metrics.ActionGetBucketLocation, auth.GetBucketLocationAction, optionalDocument, library(controller.GetBucketLocation)},
	{"GET", "versioning", metrics.ActionGetBucketVersioning, auth.GetBucketVersioningAction, optionalDocument, library(controller.GetBucketVersioning)},
	{"GET", "acl", metrics.ActionGetBucketAcl, auth.GetBucketAclAction, optionalDocument, library(controller.GetBucketAcl)},
	{"GET", "ownershipControls", metrics.ActionGetBucketOwnershipControls, auth.GetBucketOwnershipControlsAction, optionalDocument, library(controller.GetBucketOwnershipControls)},
	{"GET", "object-lock", metrics.ActionGetObjectLockConfiguration, auth.GetBucketObjectLockConfigurationAction, optionalDocument, library(controller.GetObjectLockConfiguration)},
	{"GET", "tagging", metrics.ActionGetBucketTagging, auth.GetBucketTaggingAction, optionalDocument, library(controller.GetBucketTagging)},
	{"GET", "policy", metrics.ActionGetBucketPolicy, auth.GetBucketPolicyAction, optionalDocument, library(controller.GetBucketPolicy)},
	{"GET", "policyStatus", metrics.ActionGetBucketPolicyStatus, auth.GetBucketPolicyStatusAction, optionalDocument, library(controller.GetBucketPolicyStatus)},
	{"GET", "cors", metrics.ActionGetBucketCors, auth.GetBucketCorsAction, optionalDocument, (*call).getCORS},
	{"GET", "uploads", metrics.ActionListMultipartUploads, auth.ListBucketMultipartUploadsAction, optionalDocument, library(controller.ListMultipartUploads)},
	{"GET", "versions", metrics.ActionListObjectVersions, auth.ListBucketVersionsAction, optionalDocument, library(controller.ListObjectVersions)},
	{"GET", "list-type", metrics.ActionListObjectsV2, auth.ListBucketAction, optionalDocument, library(controller.ListObjectsV2)},
	{"GET", "", metrics.ActionListObjects, auth.ListBucketAction, optionalDocument, library(controller.ListObjects)},
	{"HEAD", "", metrics.ActionHeadBucket, auth.ListBucketAction, optionalDocument, library(controller.HeadBucket)},
	{"PUT", "tagging", metrics.ActionPutBucketTagging, auth.PutBucketTaggingAction, requiredDocument, library(controller.PutBucketTagging)},
	{"PUT", "policy", metrics.ActionPutBucketPolicy, auth.PutBucketPolicyAction, optionalDocument, library(controller.PutBucketPolicy)},
	{"PUT", "cors", metrics.ActionPutBucketCors, auth.PutBucketCorsAction, requiredDocument, library(controller.PutBucketCors)},
	{"PUT", "", metrics.ActionCreateBucket, auth.CreateBucketAction, optionalDocument, library(controller.CreateBucket)},
	{"DELETE", "tagging", metrics.ActionDeleteBucketTagging, auth.PutBucketTaggingAction, optionalDocument, library(controller.DeleteBucketTagging)},
	{"DELETE", "policy", metrics.ActionDeleteBucketPolicy, auth.DeleteBucketPolicyAction, optionalDocument, library(controller.DeleteBucketPolicy)},
	{"DELETE", "cors", metrics.ActionDeleteBucketCors, auth.PutBucketCorsAction, optionalDocument, library(controller.DeleteBucketCors)},
	{"DELETE", "", metrics.ActionDeleteBucket, auth.DeleteBucketAction, optionalDocument, library(controller.DeleteBucket)},
	{"POST", "delete", metrics.ActionDeleteObjects, auth.DeleteObjectAction, requiredDocument, (*call).deleteMany},
	{"POST", "", metrics.ActionPostObject, auth.PutObjectAction, objectForm, (*call).postObject},
}

var objectRoutes = []route{
	{"GET", "tagging", metrics.ActionGetObjectTagging, auth.GetObjectTaggingAction, optionalDocument, library(controller.GetObjectTagging)},
	{"GET", "acl", metrics.ActionGetObjectAcl, auth.GetObjectAclAction, optionalDocument, (*call).getObjectACL},
	{"GET", "attributes", metrics.ActionGetObjectAttributes, auth.GetObjectAttributesAction, optionalDocument, (*call).getAttributes},
	{"GET", "uploadId", metrics.ActionListParts, auth.ListMultipartUploadPartsAction, optionalDocument, library(controller.ListParts)},
	{"GET", "", metrics.ActionGetObject, auth.GetObjectAction, optionalDocument, library(controller.GetObject)},
	{"HEAD", "", metrics.ActionHeadObject, auth.GetObjectAction, optionalDocument, library(controller.HeadObject)},
	{"PUT", "tagging", metrics.ActionPutObjectTagging, auth.PutObjectTaggingAction, requiredDocument, library(controller.PutObjectTagging)},
	{"PUT", "+uploadId", metrics.ActionUploadPartCopy, auth.PutObjectAction, optionalDocument, library(controller.UploadPartCopy)},
	{"PUT", "uploadId", metrics.ActionUploadPart, auth.PutObjectAction, objectStream, library(controller.UploadPart)},
	{"PUT", "+", metrics.ActionCopyObject, auth.PutObjectAction, optionalDocument, library(controller.CopyObject)},
	{"PUT", "", metrics.ActionPutObject, auth.PutObjectAction, objectStream, library(controller.PutObject)},
	{"DELETE", "tagging", metrics.ActionDeleteObjectTagging, auth.DeleteObjectTaggingAction, optionalDocument, library(controller.DeleteObjectTagging)},
	{"DELETE", "uploadId", metrics.ActionAbortMultipartUpload, auth.AbortMultipartUploadAction, optionalDocument, library(controller.AbortMultipartUpload)},
	{"DELETE", "", metrics.ActionDeleteObject, auth.DeleteObjectAction, optionalDocument, library(controller.DeleteObject)},
	{"POST", "uploadId", metrics.ActionCompleteMultipartUpload, auth.PutObjectAction, partList, library(controller.CompleteMultipartUpload)},
	{"POST", "uploads", metrics.ActionCreateMultipartUpload, auth.PutObjectAction, optionalDocument, library(controller.CreateMultipartUpload)},
}

var preflightRoute = route{method: "OPTIONS", name: metrics.ActionOptions, run: library(controller.CORSOptions)}

// subresources has every query parameter with which S3 selects another operation. A request with one
// that its route does not expect is refused. Otherwise a request to delete a bucket's lifecycle
// rules would delete the bucket, and an object's retention settings would be stored as its contents.
var subresources = strings.Fields(`
	abac accelerate acl analytics annotation attributes cors delete encryption intelligent-tiering inventory legal-hold
	lifecycle location logging metadataConfiguration metadataTable metrics notification object-lock ownershipControls policy
	policyStatus publicAccessBlock renameObject replication requestPayment restore retention select session tagging
	torrent uploadId uploads versioning versions website`)

func (c *call) findRoute() (*route, error) {
	method, query, copies := c.request.Method, c.query(), c.header.Get(copySource) != ""
	routes := objectRoutes
	switch {
	case c.bucket == "" && c.key == "":
		routes = serviceRoutes
	case method == http.MethodOptions:
		return &preflightRoute, nil
	case c.key == "":
		routes = bucketRoutes
	case method == http.MethodGet && query.Has("uploads"):
		return nil, s3err.GetAPIError(s3err.ErrGetUploadsWithKey)
	case method == http.MethodGet && query.Has("versions"):
		return nil, s3err.GetAPIError(s3err.ErrVersionsWithKey)
	case method == http.MethodPut && query.Has("partNumber") && !query.Has("uploadId"):
		return nil, s3err.GetInvalidArgumentErr(s3err.InvalidArgMissingUploadId, "partNumber")
	case method == http.MethodPut && query.Has("uploadId") && !query.Has("partNumber"):
		return nil, s3err.GetMethodNotAllowedErr(method, s3err.ResourceTypeUpload, []string{http.MethodDelete, http.MethodPost, http.MethodGet})
	}
	if copies && method != http.MethodPut && (method != http.MethodPost || query.Has("uploadId")) {
		return nil, s3err.GetInvalidArgumentErr(s3err.InvalidArgCopySource, c.header.Get(copySource))
	}
	for i := range routes {
		selector, needsSource := strings.CutPrefix(routes[i].selector, "+")
		if routes[i].method == method && (selector == "" || query.Has(selector)) && (copies || !needsSource) {
			return &routes[i], c.checkParameters(selector)
		}
	}
	if err := c.checkParameters(""); err != nil {
		return nil, err
	}
	return nil, s3err.GetMethodNotAllowedErr(method, s3err.ResourceTypeService, nil)
}

// checkParameters refuses the query parameters that select another operation, and ignores the rest. In a
// write, an unknown parameter without a value is refused too, because S3 spells its new operations so.
func (c *call) checkParameters(selector string) error {
	reads := c.request.Method == http.MethodGet || c.request.Method == http.MethodHead
	for key, value := range c.query().All() {
		name := string(key)
		if name == selector || name == "versionId" || name == "partNumber" || isHeaderParameter(name) {
			continue
		}
		if slices.Contains(subresources, name) || !reads && len(value) == 0 {
			return notImplemented(c.request.Method + " with the parameter " + encodeKey(name))
		}
	}
	return nil
}
