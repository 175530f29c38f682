package s3

import (
	"bufio"
	"bytes"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"strings"

	"github.com/versity/versitygw/auth"
	"github.com/versity/versitygw/s3api/controllers"
	"github.com/versity/versitygw/s3api/middlewares"
	"github.com/versity/versitygw/s3api/utils"
	"github.com/versity/versitygw/s3err"
)

// formPreview is how far into a form the server looks for its region and its file's name. S3 allows as many bytes of fields.
const formPreview = 20 << 10

// readForm reads the fields of a browser's upload, and verifies their signature if they have one.
func (c *call) readForm(root middlewares.RootUserConfig) error {
	preview := bufio.NewReaderSize(c.body.source, formPreview)
	start, _ := preview.Peek(formPreview) // An error only shortens it, and comes again when the body is read.
	name, named := fileNameIn(start, c.formBoundary())
	c.body.source = preview
	c.body.allow(maxFraming)
	if err := middlewares.AuthorizePostObject(root, accounts{call: c}, regionIn(string(start)))(c.ctx); err != nil {
		if strings.Contains(err.Error(), "negative file content-length") { // The library has no S3 error for a form that ends before its file.
			return s3err.GetAPIError(s3err.ErrMalformedPOSTRequest)
		}
		return err
	}
	// The library would keep the variable in the key, so that each upload replaced the one before.
	fields := c.formFields()
	if strings.Contains(fields["key"], fileNameVariable) && !named {
		return invalidArgument("The key has %s, so the form must give its file's name within its first %d KiB.", fileNameVariable, formPreview>>10)
	}
	c.key = strings.ReplaceAll(fields["key"], fileNameVariable, name)
	fields["key"] = c.key       // As in S3, the form's policy is checked against the expanded key.
	c.ctx.path = "/" + c.name() // A public bucket's policy is matched against the path.
	return nil
}

// fileNameVariable, in a form's key, stands for the name of the form's file.
const fileNameVariable = "${filename}"

// fileNameIn returns the name of the file in the start of a form, without its folders.
func fileNameIn(start []byte, boundary string) (name string, found bool) {
	form := multipart.NewReader(bytes.NewReader(start), boundary)
	for {
		part, err := form.NextRawPart()
		if err != nil {
			return "", false
		}
		_, parameters, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition")) // The library refuses a malformed one.
		if path, isFile := parameters["filename"]; isFile || strings.EqualFold(parameters["name"], "file") {
			name = path[strings.LastIndexAny(path, `/\`)+1:]
			return name, name != ""
		}
	}
}

func (c *call) formBoundary() string {
	_, parameters, _ := mime.ParseMediaType(c.request.Header.Get("Content-Type")) // The library refuses a malformed one.
	return parameters["boundary"]
}

func (c *call) formFields() map[string]string {
	return utils.ContextKeyObjectPostResult.Get(c.ctx).(middlewares.PostObjectResult).Fields
}

func (c *call) postObject() (*controllers.Response, error) {
	// The library matches the policy against the bucket alone, so the key is checked here instead.
	if err := auth.VerifyAccess(c.ctx, c, c.accessOptions(c.key)); err != nil {
		return &controllers.Response{}, err
	}
	utils.ContextKeyIsRoot.Set(c.ctx, true)

	// The fields take the place of the headers, which the form's signature does not cover.
	c.header = http.Header{}
	for name, value := range c.formFields() {
		if err := refuseUnkept(http.CanonicalHeaderKey(name)); err != nil {
			return &controllers.Response{}, err
		}
		c.header.Set(name, value)
	}
	return library(controller.POSTObject)(c)
}

// formFile ends the file at the next field. The library would store the fields that follow the
// file, such as a submit button, as a part of it.
func (c *call) formFile(rest io.Reader) io.Reader {
	boundary := c.formBoundary()
	form := io.MultiReader(strings.NewReader("--"+boundary+"\r\n\r\n"), rest, strings.NewReader("\r\n--"+boundary+"--\r\n"))
	file, err := multipart.NewReader(form, boundary).NextRawPart()
	if err != nil {
		return failingReader{s3err.GetAPIError(s3err.ErrMalformedPOSTRequest)}
	}
	return verifying(file, c.header.Get("Content-Md5"), utils.HashTypeContentMD5)
}

type failingReader struct{ err error }

func (r failingReader) Read([]byte) (int, error) { return 0, r.err }
