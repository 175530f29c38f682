package s3

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/gofiber/fiber/v3"
	"github.com/versity/versitygw/auth"
	"github.com/versity/versitygw/s3api/controllers"
	"github.com/versity/versitygw/s3api/middlewares"
	"github.com/versity/versitygw/s3api/utils"
	"github.com/versity/versitygw/s3err"
	"golang.org/x/net/http/httpguts"
)

const (
	copySource    = "X-Amz-Copy-Source"
	contentSHA256 = "X-Amz-Content-Sha256"
)

// answer runs the request, and leaves the reply in the library's context.
func (c *call) answer() {
	utils.ContextKeyHostID.Set(c.ctx, "untorn")                                               // The library would draw 65 random bytes for each request.
	_ = controllers.ProcessController(c.ctx, func(fiber.Ctx) (*controllers.Response, error) { // It only fills in the reply.
		reply, err := &controllers.Response{}, c.admit()
		if err == nil {
			reply, err = c.route.run(c)
		}
		if err == nil {
			return reply, nil
		}
		refusal := c.explain(err)
		c.errorCode = refusal.BaseError().Code
		return reply, refusal
	}, "", &controllers.Services{})
}

// admit does all that comes before an operation: it finds the route, and checks the signature,
// the headers and any document. The operation itself checks the caller's rights.
func (c *call) admit() error {
	if err := c.showHeader(c.header); err != nil {
		return err
	}
	changed, err := c.adoptHeaderParameters()
	if err != nil {
		return err
	}
	route, err := c.findRoute()
	if err != nil {
		return err
	}
	c.route = route
	if (c.bucket != "" || c.key != "") && !utils.IsValidBucketName(c.bucket) {
		return s3err.GetBucketErr(s3err.ErrInvalidBucketName, c.bucket)
	}
	utils.ContextKeyParsedAcl.Set(c.ctx, auth.ACL{Owner: c.AccessKey})
	if route == &preflightRoute {
		return c.needBucket(c.bucket) // A browser signs no preflight request.
	}
	if err := middlewares.ApplyBucketCORS(c, middlewares.BucketFromPath, "")(c.ctx); err != nil {
		return err
	}
	if err := c.authenticate(); err != nil {
		return cmp.Or(c.ctx.documentErr, err)
	}
	if changed {
		if err := c.showHeader(c.header); err != nil {
			return err
		}
	}
	if err := cmp.Or(c.checkHeaders(), c.dropNullVersions()); err != nil {
		return err
	}
	if err := c.checkBody(); err != nil || c.bucket == "" || route.action == auth.CreateBucketAction {
		return err
	}
	return c.needBucket(c.bucket)
}

func isHeaderParameter(name string) bool {
	return len(name) > len("x-amz-") && strings.EqualFold(name[:len("x-amz-")], "x-amz-")
}

// signatureParameters are the query parameters of a presigned URL that stand for no header.
var signatureParameters = []string{
	"X-Amz-Algorithm", "X-Amz-Credential", "X-Amz-Date", "X-Amz-Expires", "X-Amz-Signedheaders", "X-Amz-Signature", "X-Amz-Security-Token",
}

// adoptHeaderParameters adds to c.header the x-amz- headers that a presigned URL carries in its
// query, which the library would ignore. It says whether there were any.
func (c *call) adoptHeaderParameters() (changed bool, _ error) {
	for key, value := range c.query().All() {
		name := http.CanonicalHeaderKey(string(key))
		if !isHeaderParameter(name) || slices.Contains(signatureParameters, name) {
			continue
		}
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(string(value)) {
			return false, invalidArgument("The parameter %s stands for a header, and has characters that a header cannot have.", encodeKey(name))
		}
		if !changed {
			c.header, changed = c.header.Clone(), true
		}
		c.header.Set(name, string(value))
	}
	return changed, nil
}

// regionIn returns the region that the client signed for. The server is in whatever region the client believes.
func regionIn(credential string) string {
	scope, _, found := strings.Cut(credential, "/s3/aws4_request")
	if !found {
		return "us-east-1"
	}
	return scope[strings.LastIndexByte(scope, '/')+1:]
}

// authenticate verifies the signature, or else that the bucket's policy opens the operation to everyone.
func (c *call) authenticate() error {
	root, iam := middlewares.RootUserConfig{Access: c.AccessKey, Secret: c.SecretKey}, accounts{call: c}
	streams, authorization := c.route.body == objectStream, c.header.Get("Authorization")
	if strings.HasPrefix(authorization, "AWS ") { // The library would complain only about the date of a signature of version 2.
		return s3err.GetAPIError(s3err.ErrUnsupportedAuthorizationMechanism)
	}
	region := regionIn(cmp.Or(string(c.query().Peek("X-Amz-Credential")), authorization))
	utils.ContextKeyRegion.Set(c.ctx, region)
	utils.ContextKeyAccount.Set(c.ctx, auth.Account{})
	utils.ContextKeyIsRoot.Set(c.ctx, false)
	if c.route.body == objectForm {
		if err := c.readForm(root); err != nil {
			return err
		}
	}
	if authorization == "" && !streams && !utils.IsPresignedURLAuth(c.ctx) && utils.IsUnsignedPaylod(c.header.Get(contentSHA256)) {
		c.ctx.Request().Header.Del(contentSHA256) // In an unsigned request the library would take it for a hash.
	}
	steps := []fiber.Handler{
		middlewares.AuthorizePublicBucketAccess(c, c.route.name, c.route.action, auth.PermissionRead, region, streams),
		middlewares.VerifyPresignedV4Signature(root, iam, region, streams),
		middlewares.VerifyV4Signature(root, iam, region, streams, c.request.Method != http.MethodHead, false),
	}
	for _, step := range steps {
		if err := step(c.ctx); err != nil {
			return err
		}
	}
	c.caller = c.account().Access
	return nil
}

// unkept begins the headers that ask for something which this server would not do.
var unkept = []string{
	"X-Amz-Server-Side-Encryption", "X-Amz-Copy-Source-Server-Side-Encryption", "X-Amz-Object-Lock-",
	"X-Amz-Write-Offset-Bytes", "X-Amz-Rename-Source",
}

// refuseUnkept refuses a header, or a field of a form, by its name in canonical form.
func refuseUnkept(name string) error {
	if slices.ContainsFunc(unkept, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
		return notImplemented("the header " + strings.ToLower(name))
	}
	return nil
}

func (c *call) checkHeaders() error {
	for name := range c.header {
		if err := refuseUnkept(name); err != nil {
			return err
		}
	}
	for _, name := range []string{"X-Amz-Expected-Bucket-Owner", "X-Amz-Source-Expected-Bucket-Owner"} {
		if owner := c.header.Get(name); owner != "" && owner != c.AccessKey {
			return s3err.GetAPIError(s3err.ErrAccessDenied)
		}
	}
	if class := types.StorageClass(c.header.Get("X-Amz-Storage-Class")); class != "" && !slices.Contains(class.Values(), class) {
		return refusal(http.StatusBadRequest, "InvalidStorageClass", "S3 has no such storage class. This server stores every object as STANDARD.")
	}
	if len(c.key) > maxKeySize {
		return s3err.GetKeyTooLongErr(int64(len(c.key)), maxKeySize)
	}
	return nil
}

// checkVersion accepts the ID of the only version that an object has.
func checkVersion(id string) error {
	if id != "" && id != "null" {
		return s3err.GetInvalidArgumentErr(s3err.InvalidArgVersionId, id)
	}
	return nil
}

// dropNullVersions hides the version "null" from the library. Otherwise the library would match
// a policy against another action or key, and a request could get around a statement that denies.
func (c *call) dropNullVersions() error {
	if err := checkVersion(string(c.query().Peek("versionId"))); err != nil {
		return err
	}
	c.query().Del("versionId")
	source, query, found := strings.Cut(c.header.Get(copySource), "?")
	if !found {
		return nil
	}
	version, isVersion := strings.CutPrefix(query, "versionId=")
	if !isVersion {
		return invalidArgument("x-amz-copy-source must be bucket/key in URL encoding, in which a question mark is %%3F.")
	}
	c.ctx.Request().Header.Set(copySource, source)
	return checkVersion(version)
}

// checkBody verifies a document's checksums, or arranges for those of a stream to be verified at its end.
func (c *call) checkBody() error {
	switch c.route.body {
	case objectForm:
		return nil
	case objectStream:
		return middlewares.VerifyChecksums(true, false, false)(c.ctx)
	}
	document := c.ctx.BodyRaw()
	if c.ctx.documentErr != nil {
		return c.ctx.documentErr
	}
	if _, err := io.Copy(io.Discard, c.verifyPresignedHash(bytes.NewReader(document))); err != nil {
		return err
	}
	switch {
	case c.request.Method == http.MethodGet || c.request.Method == http.MethodHead:
		return nil
	case c.route.body == partList:
		_, err := io.Copy(io.Discard, verifying(bytes.NewReader(document), c.header.Get("Content-Md5"), utils.HashTypeContentMD5))
		return err
	}
	return middlewares.VerifyChecksums(false, c.route.body == requiredDocument, false)(c.ctx)
}
