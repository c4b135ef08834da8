//! A sentence-embedding model of the BERT family, run from its ONNX file.

use std::error::Error;
use std::fs;
use std::sync::Arc;

use rten::{ModelOptions, RunOptions, ThreadPool, op_registry};
use rten_tensor::NdTensor;
use rten_tensor::prelude::*;
use rten_text::Tokenizer;
use rten_text::tokenizer::EncodeOptions;

use super::files::ModelFiles;
use super::special_tokens::SpecialTokens;

/// Texts are cut to this many tokens, the length that the default model was trained on. Longer ones
/// would also take more time.
const MOST_TOKENS: usize = 128;
/// rten-text 0.27 counts the `##` of each word piece into its offsets, and panics if one then lies
/// past the text's end. A word has at most 100 pieces, so this many spaces keep them inside.
const TRAILING_SPACES: usize = 200;

pub struct Model {
    graph: rten::Model,
    tokenizer: Tokenizer,
    special_tokens: Option<SpecialTokens>,
    options: RunOptions,
}

impl Model {
    pub fn load(files: &ModelFiles) -> Result<Self, Box<dyn Error>> {
        let json = fs::read_to_string(&files.tokenizer)?;
        let special_tokens = SpecialTokens::read(&json)?;
        let tokenizer = Tokenizer::from_json(&json)?;
        // These are the operators that text encoders use. Those for images and sound would add
        // megabytes to the binary.
        #[rustfmt::skip]
        let operators = op_registry!(
            Abs, Add, And, Cast, Clip, Concat, ConstantOfShape, Cos, CumSum, DequantizeLinear, Div,
            DynamicQuantizeLinear, Equal, Erf, Expand, Flatten, Gather, GatherElements, Gelu, Gemm,
            Greater, GreaterOrEqual, Identity, IsNaN, LayerNormalization, Less, LessOrEqual, Log,
            MatMul, MatMulInteger, Max, Min, Mul, Neg, Not, Pow, QuantizeLinear, Range, ReduceL2,
            ReduceMean, ReduceSum, Relu, Reshape, Shape, Sigmoid, Sin, Slice, Softmax, Split, Sqrt,
            Squeeze, Sub, Tanh, Transpose, Unsqueeze, Where
        );
        // Packing the weights once costs 10 MB, and saves 20 ms on every text.
        let mut loader = ModelOptions::with_ops(operators);
        loader.prepack_weights(true);
        // rten would look for these files beside the target of a link, where the cache has only
        // hashes for names.
        let external = files.external_files()?;
        for name in &external {
            loader.external_data(name, fs::read(files.weights.with_file_name(name))?);
        }
        let graph = if external.is_empty() {
            loader.load_file(&files.weights)?
        } else {
            loader.load(fs::read(&files.weights)?)?
        };
        // The model gets one thread, so that the machine stays usable while thousands of tools are
        // embedded.
        let pool = Arc::new(ThreadPool::with_num_threads(1));
        let options = RunOptions::default().with_thread_pool(Some(pool));
        Ok(Self { graph, tokenizer, special_tokens, options })
    }

    /// Returns the sum of the vectors of the text's tokens. Only its direction matters, so it is
    /// not divided by their number.
    pub fn embed(&self, text: &str) -> Result<Vec<f32>, Box<dyn Error>> {
        let text = text.to_owned() + &" ".repeat(TRAILING_SPACES);
        let limit = EncodeOptions { max_chunk_len: Some(MOST_TOKENS), overlap: 0 };
        let mut tokens = self.tokenizer.encode(text.as_str(), Some(limit))?.into_token_ids();
        if let (Some(special), [_cls, words @ .., _sep]) = (&self.special_tokens, &tokens[..]) {
            tokens = [&special.before[..], words, &special.after[..]].concat();
        }
        let input = |name, value: fn(u32) -> i32| {
            let values: Vec<_> = tokens.iter().copied().map(value).collect();
            Some((
                self.graph.find_node(name)?,
                NdTensor::from_data([1, values.len()], values).into(),
            ))
        };
        let inputs = [
            input("input_ids", u32::cast_signed),
            input("attention_mask", |_| 1),
            input("token_type_ids", |_| 0),
        ];
        let inputs = inputs.into_iter().flatten().collect();
        let output = *self.graph.output_ids().first().ok_or("it has no output")?;
        let [output] = self.graph.run_n(inputs, [output], Some(self.options.clone()))?;

        let output: NdTensor<f32, 3> = output.try_into()?;
        let mut sum = vec![0.0; output.size(2)];
        for token in output.into_data().chunks(sum.len()) {
            for (total, value) in sum.iter_mut().zip(token) {
                *total += value;
            }
        }
        Ok(sum)
    }
}
