#!/bin/sh
# allennlp and spaCy declare limits that rule out a current PyTorch, yet ELMo runs on it.
# So pip resolves nothing: this is all that importing allennlp's ELMo needs.
set -eu
python -m pip install --quiet --no-deps \
    allennlp==2.10.1 fairscale==0.4.6 base58==2.1.1 blis==0.7.11 boto3==1.45.8 botocore==1.45.8 \
    cached-path==1.1.6 catalogue==2.0.10 certifi==2026.10.19.post1 cffi==2.1.1 \
    charset-normalizer==3.5.3 click==8.5.1 commonmark==0.9.2 cryptography==45.0.7 cymem==2.0.16 \
    dill==0.4.1 google-api-core==2.29.0 google-auth==2.63.7 google-cloud-core==2.9.2 \
    google-cloud-storage==2.19.0 google-crc32c==1.9.1 google-resumable-media==2.11.1 \
    googleapis-common-protos==1.73.0 huggingface-hub==0.10.1 idna==3.22 jmespath==1.1.0 \
    langcodes==3.5.2 lmdb==3.0.0 more-itertools==11.1.0 murmurhash==1.0.16 packaging==26.4 \
    pathlib-abc==0.5.2 pathy==0.14.2 preshed==3.0.16 proto-plus==1.27.1 protobuf==3.20.3 pyasn1==0.6.5 \
    pyasn1-modules==0.4.2 pycparser==3.11 pydantic==1.8.2 pygments==2.21.1 python-dateutil==3.0.0 \
    pyyaml==6.0.5 regex==2026.9.29 requests==2.34.2 rich==12.6.0 s3transfer==0.19.5 six==1.17.0 \
    smart-open==6.4.0 spacy==3.3.3 spacy-legacy==3.0.12 spacy-loggers==1.0.5 srsly==2.5.6 thinc==8.0.17 \
    tokenizers==0.12.1 transformers==4.20.1 typer==0.4.2 tzdata==2026.6 urllib3==2.8.1 wasabi==0.10.1
