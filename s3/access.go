package s3

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/s3/internal/keyring"
	"github.com/versity/versitygw/auth"
	"github.com/versity/versitygw/s3api/controllers"
	"github.com/versity/versitygw/s3api/utils"
	"github.com/versity/versitygw/s3err"
)

// The owner's key owns every bucket, and may do everything. The library decides the rights of any
// other caller from the bucket's policy alone. So a stored key's rights reach the library as one more
// statement of that policy, and a statement that denies overrides them.

var readActions = []auth.Action{
	auth.ListBucketAction, auth.ListBucketVersionsAction, auth.ListBucketMultipartUploadsAction, auth.ListMultipartUploadPartsAction,
	auth.GetBucketLocationAction, auth.GetBucketVersioningAction, auth.GetBucketObjectLockConfigurationAction,
	auth.GetObjectAction, auth.GetObjectTaggingAction, auth.GetObjectAttributesAction,
}

var readWriteActions = slices.Concat(readActions, []auth.Action{
	auth.PutObjectAction, auth.DeleteObjectAction, auth.AbortMultipartUploadAction, auth.PutObjectTaggingAction, auth.DeleteObjectTaggingAction,
})

// accounts shows the stored keys to the library. The library calls the interface's other methods
// only from its own administration API, which this server does not route.
type accounts struct {
	auth.IAMService
	call *call
}

func (s *server) storedKey(accessKey string) (keyring.Key, error) {
	value, err := s.engine.Get([]byte(keyring.Prefix + accessKey))
	if errors.Is(err, untorn.ErrNotFound) || errors.Is(err, untorn.ErrTooLarge) {
		err = auth.ErrNoSuchUser
	}
	if err != nil {
		return keyring.Key{}, err
	}
	return keyring.Decode(value)
}

// GetUserAccount is called with the access key that the request is signed with.
func (a accounts) GetUserAccount(accessKey string) (auth.Account, error) {
	key, err := a.call.storedKey(accessKey)
	if err != nil {
		return auth.Account{}, err
	}
	a.call.grant = &key
	account := auth.Account{Access: accessKey, Secret: key.Secret, Role: auth.RoleUser}
	if key.Covers(a.call.bucket) && !key.ReadOnly {
		account.Role = auth.RoleUserPlus // It may create the bucket, as rclone and restic do before they write.
	}
	return account, nil
}

// ResolveAccounts returns those principals of a new policy that do not exist.
func (a accounts) ResolveAccounts(accessKeys []string) (missing []string, _ error) {
	for _, accessKey := range accessKeys {
		switch _, err := a.call.storedKey(accessKey); {
		case err == nil || accessKey == a.call.AccessKey:
		case errors.Is(err, auth.ErrNoSuchUser):
			missing = append(missing, accessKey)
		default:
			return nil, err
		}
	}
	return missing, nil
}

func (c *call) account() auth.Account {
	account, _ := utils.ContextKeyAccount.Get(c.ctx).(auth.Account)
	return account
}

// accessOptions asks the library for the caller's right to do the route's action on a key.
func (c *call) accessOptions(key string) auth.AccessOptions {
	return auth.AccessOptions{
		Acl: auth.ACL{Owner: c.AccessKey}, DisableACL: true, Iam: accounts{call: c},
		Acc: c.account(), IsRoot: c.caller == c.AccessKey, IsPublicRequest: utils.ContextKeyPublicBucket.IsSet(c.ctx),
		Bucket: c.bucket, Object: key, Actions: []auth.Action{c.route.action},
	}
}

// A policy has all the fields of a bucket's policy that the library evaluates or can safely ignore.
type policy struct {
	Version   string `json:",omitempty"`
	ID        string `json:"Id,omitempty"`
	Statement []statement
}

type statement struct {
	Sid                                 string `json:",omitempty"`
	Effect, Principal, Action, Resource any
	Condition                           json.RawMessage `json:",omitempty"`
}

func (c *call) GetBucketPolicy(_ context.Context, bucket string) ([]byte, error) {
	stored, err := c.setting(bucket, policySetting)
	showsPolicy := c.route.action == auth.GetBucketPolicyAction || c.route.action == auth.GetBucketPolicyStatusAction
	if c.grant == nil || !c.grant.Covers(bucket) || showsPolicy {
		return stored, err
	}
	var p policy
	if err == nil {
		err = json.Unmarshal(stored, &p)
	}
	if err != nil && !errors.Is(err, s3err.GetAPIError(s3err.ErrNoSuchBucketPolicy)) {
		return nil, err
	}
	actions := readWriteActions
	if c.grant.ReadOnly {
		actions = readActions
	}
	resource := auth.ResourceArnPrefix + bucket
	p.Statement = append(p.Statement, statement{Effect: "Allow", Principal: c.caller, Action: actions, Resource: []string{resource, resource + "/*"}})
	return json.Marshal(p)
}

// PutBucketPolicy refuses fields such as NotAction, which the library would ignore.
func (c *call) PutBucketPolicy(_ context.Context, bucket string, document []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.DisallowUnknownFields()
	var p policy
	if err := decoder.Decode(&p); err != nil {
		return refusal(http.StatusBadRequest, "MalformedPolicy", "A statement may have only Sid, Effect, Principal, Action, Resource and Condition: %v.", err)
	}
	if slices.ContainsFunc(p.Statement, func(s statement) bool { return s.Principal == nil || s.Action == nil || s.Resource == nil }) {
		return refusal(http.StatusBadRequest, "MalformedPolicy", "Each statement needs a Principal, an Action and a Resource.")
	}
	return c.putSetting(bucket, policySetting, document)
}

func (c *call) DeleteBucketPolicy(_ context.Context, bucket string) error {
	return c.putSetting(bucket, policySetting, nil)
}

// GetBucketAcl reports the only ACL that there is.
func (c *call) GetBucketAcl(_ context.Context, in *awss3.GetBucketAclInput) ([]byte, error) { //nolint:revive // the library names it
	if err := c.needBucket(*in.Bucket); err != nil {
		return nil, err
	}
	return json.Marshal(auth.ACL{Owner: c.AccessKey, Grantees: []auth.Grantee{
		{Access: c.AccessKey, Permission: auth.PermissionFullControl, Type: types.TypeCanonicalUser},
	}})
}

// getObjectACL reports the bucket's ACL, which is every object's too.
func (c *call) getObjectACL() (*controllers.Response, error) {
	if err := auth.VerifyAccess(c.ctx, c, c.accessOptions(c.key)); err != nil {
		return &controllers.Response{}, err
	}
	if _, err := c.store.Stat(c.name()); err != nil {
		return &controllers.Response{}, err
	}
	acl, err := c.GetBucketAcl(c.request.Context(), &awss3.GetBucketAclInput{Bucket: &c.bucket})
	if err != nil {
		return &controllers.Response{}, err
	}
	reply, err := auth.ParseACLOutput(acl, c.AccessKey)
	return &controllers.Response{Data: reply}, err
}

// GetBucketOwnershipControls says, in S3's terms, that ACLs are disabled.
func (c *call) GetBucketOwnershipControls(context.Context, string) (types.ObjectOwnership, error) {
	return types.ObjectOwnershipBucketOwnerEnforced, nil
}
