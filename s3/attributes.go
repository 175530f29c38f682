package s3

import (
	"encoding/xml"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/untorn-kv/untorn/objects"
	"github.com/versity/versitygw/auth"
	"github.com/versity/versitygw/s3api/controllers"
	"github.com/versity/versitygw/s3api/utils"
	"github.com/versity/versitygw/s3response"
)

// objectAttributes is the reply to GetObjectAttributes. The library's has no count of parts.
type objectAttributes struct {
	XMLName      xml.Name `xml:"http://s3.amazonaws.com/doc/2006-03-01/ GetObjectAttributesResponse"`
	ETag         string   `xml:",omitempty"`
	Checksum     *types.Checksum
	ObjectParts  *objectParts
	StorageClass types.StorageClass `xml:",omitempty"`
	ObjectSize   *int64
}

type objectParts struct {
	PartsCount int
	s3response.ObjectParts
}

func (c *call) getAttributes() (*controllers.Response, error) {
	reply := &controllers.Response{}
	if err := auth.VerifyAccess(c.ctx, c, c.accessOptions(c.key)); err != nil {
		return reply, err
	}
	wanted, err := utils.ParseObjectAttributes(c.ctx)
	if err != nil {
		return reply, err
	}
	wants := func(attribute s3response.ObjectAttributes) bool {
		_, found := wanted[attribute]
		return found
	}
	info, parts, err := c.stat(wants(s3response.ObjectAttributesObjectParts))
	if err == nil {
		err = checkRead(c.header, "", info)
	}
	if err != nil {
		return reply, err
	}

	var out objectAttributes
	sum := storedChecksum(info.Checksum, "")
	if wants(s3response.ObjectAttributesEtag) {
		out.ETag = info.ETag
	}
	if wants(s3response.ObjectAttributesChecksum) && sum.value != "" {
		out.Checksum = &types.Checksum{ChecksumType: sum.kind()}
		sum.value, _, _ = strings.Cut(sum.value, "-") // Here S3 leaves out the number of parts.
		sum.setIn(out.Checksum)
	}
	if wants(s3response.ObjectAttributesStorageClass) {
		out.StorageClass = types.StorageClassStandard
	}
	if wants(s3response.ObjectAttributesObjectSize) {
		out.ObjectSize = &info.Size
	}
	if parts != nil {
		out.ObjectParts, err = c.pageOfParts(parts, sum.algorithm)
	}
	reply.Data, reply.Headers = out, map[string]*string{"Last-Modified": aws.String(info.ModTime.Format(http.TimeFormat))}
	return reply, err
}

func (c *call) pageOfParts(parts []objects.Part, a algorithm) (*objectParts, error) {
	limit, err := utils.ParseMaxLimiter(c.header.Get("X-Amz-Max-Parts"), utils.LimiterTypeMaxParts)
	if err != nil {
		return nil, err
	}
	page, err := pageOf(parts, c.header.Get("X-Amz-Part-Number-Marker"), limit)
	out := &objectParts{PartsCount: len(parts), ObjectParts: s3response.ObjectParts{
		PartNumberMarker: page.after, NextPartNumberMarker: page.last, MaxParts: int(limit), IsTruncated: page.truncated,
	}}
	for _, part := range page.parts {
		entry := types.ObjectPart{PartNumber: aws.Int32(int32(part.Number)), Size: &part.Size}
		storedChecksum(part.Checksum, a).setIn(&entry)
		out.Parts = append(out.Parts, entry)
	}
	return out, err
}
