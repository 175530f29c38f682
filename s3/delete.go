package s3

import (
	"context"
	"encoding/xml"
	"errors"
	"net/http"
	"strconv"
	"sync"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/untorn-kv/untorn/objects"
	"github.com/versity/versitygw/auth"
	"github.com/versity/versitygw/s3api/controllers"
	"github.com/versity/versitygw/s3err"
	"github.com/versity/versitygw/s3response"
)

// maxDeletes is the most keys in one request to delete, as in S3.
const maxDeletes = 1000

// A deletion names an object, and what must be true of it. A condition that is nil is not asked.
// The conditions are kept as text, so that one that is malformed is an error and is not ignored.
type deletion struct {
	Key                          string
	VersionID                    *string `xml:"VersionId"`
	ETag, LastModifiedTime, Size *string
}

func (d deletion) check(info objects.Info) error {
	if d.ETag != nil && !matches([]string{*d.ETag}, info.ETag, false) {
		return s3err.GetPreconditionFailedErr(s3err.ConditionIfMatch)
	}
	if d.LastModifiedTime != nil {
		t, ok := parseDate(*d.LastModifiedTime)
		if !ok {
			return invalidArgument("The time of last modification must be a date such as Mon, 02 Jan 2006 15:04:05 GMT.")
		}
		if t.Unix() != info.ModTime.Unix() {
			return s3err.GetPreconditionFailedErr(s3err.ConditionIfMatchLastModTime)
		}
	}
	if d.Size != nil {
		size, err := strconv.ParseInt(*d.Size, 10, 64)
		if err != nil {
			return invalidArgument("The size to match must be a number of bytes.")
		}
		if size != info.Size {
			return s3err.GetPreconditionFailedErr(s3err.ConditionIfMatchSize)
		}
	}
	return nil
}

// deleteIf deletes an object if check accepts it. An object that is already missing is no error.
func (c *call) deleteIf(key string, check func(objects.Info) error) error {
	err := c.store.DeleteIf(c.bucket+"/"+key, check)
	if errors.Is(err, objects.ErrNotFound) {
		return nil
	}
	return err
}

func (c *call) DeleteObject(context.Context, *awss3.DeleteObjectInput) (*awss3.DeleteObjectOutput, error) {
	optional := func(name string) *string {
		if values := c.header[name]; values != nil {
			return &values[0]
		}
		return nil
	}
	d := deletion{LastModifiedTime: optional("X-Amz-If-Match-Last-Modified-Time"), Size: optional("X-Amz-If-Match-Size")}
	if d == (deletion{}) && !c.hasWriteCondition() {
		return &awss3.DeleteObjectOutput{}, c.store.Delete(c.name()) // This reads nothing, so it also deletes a damaged object.
	}
	return &awss3.DeleteObjectOutput{}, c.deleteIf(c.key, func(info objects.Info) error {
		return errors.Join(checkWrite(c.header, info, true), d.check(info))
	})
}

func (c *call) deleteOne(d deletion) error {
	if d.VersionID != nil {
		if err := checkVersion(*d.VersionID); err != nil {
			return err
		}
	}
	switch {
	case len(d.Key) > maxKeySize:
		return s3err.GetKeyTooLongErr(int64(len(d.Key)), maxKeySize)
	case d.ETag == nil && d.LastModifiedTime == nil && d.Size == nil:
		return c.store.Delete(c.bucket + "/" + d.Key)
	}
	return c.deleteIf(d.Key, d.check)
}

// deleteMany is DeleteObjects. The library's cannot parse the dates that clients send, and ignores Quiet.
func (c *call) deleteMany() (*controllers.Response, error) {
	var in struct {
		Objects []deletion `xml:"Object"`
		Quiet   bool
	}
	if err := xml.Unmarshal(c.ctx.BodyRaw(), &in); err != nil {
		return &controllers.Response{}, s3err.GetAPIError(s3err.ErrMalformedXML)
	}
	if len(in.Objects) > maxDeletes {
		return &controllers.Response{}, refusal(http.StatusBadRequest, "MalformedXML", "A request may delete at most %d keys.", maxDeletes)
	}
	keys := make([]types.ObjectIdentifier, len(in.Objects))
	for i := range in.Objects {
		keys[i].Key = &in.Objects[i].Key
	}
	errs, err := auth.VerifyObjectsAccess(c.ctx, c, c.accessOptions(""), keys, auth.BypassModeForRequest(false))
	if err != nil {
		return &controllers.Response{}, err
	}

	var deletes sync.WaitGroup // They run side by side, so that they share commits.
	for i, d := range in.Objects {
		if errs[i] == nil {
			deletes.Go(func() { errs[i] = c.deleteOne(d) })
		}
	}
	deletes.Wait()
	var result s3response.DeleteResult
	for i, d := range in.Objects {
		if errs[i] != nil {
			why := c.explain(errs[i]).BaseError()
			result.Error = append(result.Error, types.Error{Key: &d.Key, VersionId: d.VersionID, Code: &why.Code, Message: &why.Description})
		} else if !in.Quiet {
			result.Deleted = append(result.Deleted, types.DeletedObject{Key: &d.Key, VersionId: d.VersionID})
		}
	}
	return &controllers.Response{Data: result}, nil
}
